import * as z from "zod";

/** The `version` of a file that users may edit. Only a higher number tells of a newer Postern. */
export const formatVersion = z
  .literal(1, {
    error: ({ input }) => {
      if (Number.isInteger(Number(input)) && Number(input) > 1) return "must be 1: this file is for a newer Postern";
      return typeof input === "string" ? "must be the number 1, without quotes" : "must be the number 1";
    },
  })
  .optional();
