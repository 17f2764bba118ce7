/** A better-sqlite3 `Database`, or another driver's that loads extensions likewise. */
export interface Database {
  loadExtension(path: string): unknown;
}

/** Adds Inlay to a connection. */
export function load(db: Database): void;

/** The path of the extension's file, for any program that loads one. */
export function loadablePath(): string;
