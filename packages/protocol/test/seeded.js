import fc from "fast-check";

export const holds = (property, numRuns = 300) => fc.assert(property, { seed: 20_260_521, numRuns });

/** Where to cut a stream. */
export const cuts = fc.array(fc.nat(), { maxLength: 20 });

export function inChunks(bytes, at) {
  const ends = [...at.map((cut) => cut % (bytes.length + 1)), bytes.length].sort((one, other) => one - other);
  return ends.map((end, index) => bytes.subarray(ends[index - 1] ?? 0, end));
}

/** What a parser yields from these chunks, and the code of the error that stopped it. */
export function parseAll(parser, chunks) {
  const items = [];
  try {
    for (const chunk of chunks) for (const item of parser.push(chunk)) items.push(item);
    return { items };
  } catch (error) {
    return { items, code: error.code ?? error };
  }
}
