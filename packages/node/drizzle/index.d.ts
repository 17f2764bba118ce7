import type { Column, InferSelectModel, SQL, Simplify, Table } from "drizzle-orm";

import type {
  CompletionOptions,
  Definition,
  Facet,
  FacetResult,
  Markers,
  Name,
  PageOptions,
  SearchOptions,
  TextField,
  ValueField,
} from "./options.js";

export type * from "./options.js";

/** A Drizzle database or transaction, on the host that the table is for. */
export type Database<T extends Table> = T["_"]["config"]["dialect"] extends "pg"
  ? { select: unknown; execute(query: SQL): unknown }
  : { select: unknown; run(query: SQL): unknown };

/** Declares an index of a table. Its fields go by the names of the table's properties. */
export function searchIndex<T extends Table, const D extends Definition<T>>(
  name: string,
  table: T,
  definition: D & NoOthers<D, Definition<T>> & { text?: NoOthers<D["text"], T["_"]["columns"]> },
): SearchIndex<T, D>;

export interface SearchIndex<T extends Table, D extends Definition<T>> {
  /** Creates the index, or brings it in line with its declaration. Call it after each migration. */
  ensure(db: Database<T>, options?: { build?: "now" | "later" }): Promise<void>;

  /** Removes the index, if it exists. */
  drop(db: Database<T>): Promise<void>;

  /** The matches, for a `select` of your own to join. */
  search(db: Database<T>, query: string, options?: SearchOptions<T, D>): Matches<T, D>;

  /** Hits, their count, facets, a cursor and a suggestion, from one statement. */
  page<
    C extends Name<T> = Name<T>,
    H extends TextField<T, D> = never,
    S extends TextField<T, D> = never,
    const F extends Record<string, Facet<ValueField<T, D>>> = Record<never, never>,
  >(
    db: Database<T>,
    query: string,
    options?: PageOptions<T, D> & {
      /** What each hit shows. The default is the whole row. */
      columns?: readonly C[];
      highlight?: readonly H[] | Record<H, Markers>;
      snippet?: readonly S[] | Record<S, Markers>;
      /** A facet that is not named for its field needs `field`. */
      facets?: F & { [N in Exclude<keyof F, ValueField<T, D>>]: { field: ValueField<T, D> } };
    },
  ): Promise<Page<Hit<T, C, H | S>, { -readonly [N in keyof F]: FacetResult<T, N, F[N]> }>>;

  /** The commonest values or words that start with `prefix`. */
  complete(db: Database<T>, prefix: string, options?: CompletionOptions<T, D>): Promise<Completion<T, D>[]>;
}

export interface Matches<T extends Table, D extends Definition<T>> {
  /** With `on`, the arguments of `innerJoin`. */
  source: SQL;
  on: SQL;
  score: SQL<number>;
  /** The field as escaped HTML, with its matches marked. */
  highlight<N extends TextField<T, D>>(field: N, markers?: Markers): SQL<Html<T, N>>;
  /** The field's best passage, likewise. */
  snippet<N extends TextField<T, D>>(field: N, markers?: Markers): SQL<Html<T, N>>;
}

export interface Page<THit, TFacets> {
  count: number;
  hits: THit[];
  facets: TFacets;
  /** The option `after` for the next page, or null on the last. */
  next: string | null;
  suggestion: string | null;
}

export type Hit<T extends Table, C extends Name<T>, M extends Name<T>> = Simplify<
  Pick<InferSelectModel<T>, C & keyof InferSelectModel<T>> & { _score: number; _marked: { [N in M]: Html<T, N> } }
>;

export interface Completion<T extends Table, D extends Definition<T>> {
  field: TextField<T, D> | ValueField<T, D>;
  value: string;
  count: number;
  /** The five smallest keys of its rows. An integer is text only where a `number` would round it. */
  keys: (string | number | (string | number)[])[];
}

type Html<T extends Table, N extends Name<T>> = T["_"]["columns"][N] extends Column & { _: { notNull: true } }
  ? string
  : string | null;

/** A generic argument is not checked for excess properties, so a misspelt one would pass. */
type NoOthers<Given, Known> = Record<Exclude<keyof Given, keyof Known>, never>;
