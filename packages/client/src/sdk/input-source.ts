type Chunk = string | Uint8Array;

export interface InputSource {
  chunks: AsyncIterable<Chunk>;
  /** Lets go of a stream that is waiting for data. Leaving its loop would take effect only at the next chunk. */
  release(): void;
}

async function* chunksOf(reader: ReadableStreamDefaultReader<Chunk>): AsyncGenerator<Chunk> {
  for (let next = await reader.read(); !next.done; next = await reader.read()) yield next.value;
}

export function inputSource(input: AsyncIterable<Chunk>): InputSource {
  if (input instanceof ReadableStream) {
    const reader = input.getReader();
    return { chunks: chunksOf(reader), release: () => void reader.cancel().catch(() => {}) };
  }
  return { chunks: input, release: () => (input as { destroy?(): void }).destroy?.() };
}
