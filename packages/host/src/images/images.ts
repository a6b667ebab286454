import { debugFailure } from "@postern/protocol";
import type { Engine } from "../engine/engine.ts";
import type { EngineEvents } from "../engine/engine-events.ts";
import { findImage, type Image } from "./find-image.ts";

/** The image, pulled or built if the engine lacks it. */
export async function provideImage(engine: Engine, name: string): Promise<Image> {
  const present = await findImage(engine, name);
  if (present && present.fallbackSince === undefined) return present;
  // Building needs tar-stream, which a run that has its image should not load.
  return (await import("./obtain.ts")).obtainImage(engine, name);
}

/** Remembers what each image name stands for, until the engine says that an image has changed. */
export class ImageCache {
  readonly #engine: Engine;
  readonly #events: EngineEvents;
  readonly #known = new Map<string, { generation: number; image: Promise<Image> }>();

  constructor(engine: Engine, events: EngineEvents) {
    this.#engine = engine;
    this.#events = events;
  }

  provide(name: string): Promise<Image> {
    const { generation, live } = this.#events;
    const known = this.#known.get(name);
    if (live && known?.generation === generation) return known.image;
    const image = provideImage(this.#engine, name);
    this.#known.set(name, { generation, image });
    image.catch(() => this.#known.delete(name));
    return image;
  }

  /** Whether the name stands for another image than this one, or for none. */
  async hasChanged(name: string, id: string): Promise<boolean> {
    return (await this.provide(name).catch(debugFailure("checking an image")))?.id !== id;
  }
}
