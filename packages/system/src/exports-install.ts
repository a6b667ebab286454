export { findSecrets, MASK, Masker, mask, maskCommand, maskValue } from "./secret-masker.ts";
export {
  commandLooksSecret,
  holdsCredential,
  holdsPrivateKey,
  isLoginFile,
  isSecretFile,
  isSecretName,
  looksSecret,
  mayBeKeyFile,
} from "./secrets.ts";
