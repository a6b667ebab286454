import * as z from "zod";

export const KiB = 1024;
export const MiB = 1024 * KiB;
export const GiB = 1024 * MiB;
const UNITS: Record<string, number> = { "": 1, k: KiB, m: MiB, g: GiB, t: 1024 * GiB };

const SIZE = /^(\d+(?:\.\d+)?) ?([kmgtKMGT]?)(?:i?[bB])?$/;
const SIZE_HINT = 'must be a number of bytes, or a size such as "512MiB"';

function toBytes(size: number | string): number {
  if (typeof size === "number") return size;
  const [, amount, unit = ""] = SIZE.exec(size) ?? [];
  return Math.round(Number(amount) * (UNITS[unit.toLowerCase()] ?? 1));
}

/** A setting that is a number of bytes, with or without a unit. */
export const size = (least: number, most = Number.MAX_SAFE_INTEGER) =>
  z
    .union([z.number(), z.string().regex(SIZE, SIZE_HINT)], SIZE_HINT)
    .transform(toBytes)
    .pipe(z.int().min(least).max(most));
