import { join } from "node:path";

export const platform = `${process.platform}-${process.arch}`;

/** A released package has a folder for each platform. SQLite loads a library of any name. */
export const library = join(import.meta.dirname, "native", platform, "inlay.sqlext");
