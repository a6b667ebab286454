// To `require` the whole package would put all of it into the guest, which reads its bundle at every start.
export { packFolder, unpackInto } from "@postern/system";
