import * as z from "zod";

export const journalSettings = z.strictObject({});
