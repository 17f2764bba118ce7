import type { Column, SQL, Table } from "drizzle-orm";

export type Name<T extends Table> = keyof T["_"]["columns"] & string;
export type TextField<T extends Table, D extends Definition<T>> = keyof D["text"] & Name<T>;
export type ValueField<T extends Table, D extends Definition<T>> = Listed<D["values"]> & Name<T>;

export interface Definition<T extends Table> {
  /** Fields for ranked search. */
  text?: { [N in Name<T>]?: { weight?: number; format?: "html" | "markdown" | "json" } };
  /** Fields for filters, sorting, facets and completion. */
  values?: readonly Name<T>[];
  /** Fields for `$contains`, `$icontains` and `$regex`. */
  substrings?: readonly Name<T>[];
  /** Fields for nearest neighbours, each with its number of dimensions. */
  vectors?: { [N in Name<T>]?: number };
  /** A deterministic condition in SQL. Other rows never enter the index. */
  where?: string;
  tenant?: Name<T>;
  language?: string | { column: Name<T>; default?: string };
  detail?: "full" | "minimal";
  maintenance?: "auto" | "manual";
  k1?: number;
  b?: number;
  defaults?: Settings<T, Name<T>, Name<T>> & Order<Name<T>>;
}

export type SearchOptions<T extends Table, D extends Definition<T>> = Settings<T, TextField<T, D>, Filtered<T, D>> & {
  tenant?: string | number | bigint;
  also?: readonly string[];
  like?: Key;
  vector?: Vector | { [N in keyof D["vectors"]]?: Vector };
};

export type PageOptions<T extends Table, D extends Definition<T>> = SearchOptions<T, D> &
  Order<ValueField<T, D>> &
  Scope & { limit?: number; after?: string | null };

export type CompletionOptions<T extends Table, D extends Definition<T>> = Scope &
  Pick<
    SearchOptions<T, D>,
    "filter" | "fuzzy" | "language" | "match" | "prefix" | "stale" | "synonyms" | "syntax" | "tenant"
  > & {
    field?: OneOrMore<TextField<T, D> | ValueField<T, D>>;
    limit?: number;
    query?: string;
    sort?: Sort<ValueField<T, D>>;
  };

interface Scope {
  /** A condition on the table. Nothing in the answer comes from a row that fails it. */
  where?: SQL;
}

interface Order<V extends string> {
  sort?: OneOrMore<Sort<V | "_score">> | null;
  group?: V | null;
}

/** The search options that an index may have defaults for. */
interface Settings<T extends Table, X extends Name<T>, V extends Name<T>> {
  filter?: Filter<T, V> | null;
  boost?: OneOrMore<Boost<T, V>> | null;
  weights?: { [N in X]?: number };
  match?: "any" | "all" | "keywords" | number | `${number}%`;
  syntax?: "web" | "plain";
  ranking?: string;
  prefix?: boolean;
  fuzzy?: boolean | { one?: number; two?: number };
  variants?: boolean;
  repeats?: boolean;
  language?: string;
  synonyms?: readonly (readonly string[])[] | null;
  k1?: number;
  b?: number;
  depth?: number;
  fusion?: { words?: number; vector?: number; like?: number };
  approximate?: boolean;
  stale?: boolean;
}

export type Filter<T extends Table, V extends Name<T>> = { [N in V]?: Test<Value<T["_"]["columns"][N]>> } & {
  $and?: readonly Filter<T, V>[];
  $or?: readonly Filter<T, V>[];
  $not?: Filter<T, V>;
  $keys?: readonly Key[];
};

/** A string also meets the number or date that it spells, so values from a form need no conversion. */
type Test<V> = OneOrMore<V | string | null> | Operators<V | string>;

type Operators<V> = { [O in "$eq" | "$ne"]?: V | null } & { [O in "$in" | "$nin"]?: readonly (V | null)[] } & {
  [O in "$gt" | "$gte" | "$lt" | "$lte"]?: V | number;
} & { [O in "$prefix" | "$contains" | "$icontains" | "$regex"]?: string };

type Boost<T extends Table, V extends Name<T>> =
  | V
  | { field: V; weight?: number }
  | { field: V; half_life: string | number; floor?: number; origin?: Bound }
  | { filter: Filter<T, V>; by: number };

export interface Markers {
  before?: string;
  after?: string;
  escape?: boolean;
  words?: number;
  ellipsis?: string;
}

export interface Facet<V extends string> {
  field?: V;
  limit?: number;
  prefix?: string;
  ranges?: readonly Bound[];
  interval?: number | "minute" | "hour" | "day" | "week" | "month" | "quarter" | "year";
  time_zone?: string;
  stats?: true;
}

export type FacetResult<T extends Table, N, F> = F extends { stats: true }
  ? { count: number; min: Shown; max: Shown; sum: Shown }
  : F extends { ranges: unknown } | { interval: unknown }
    ? { from: Shown; to: Shown; count: number }[]
    : { value: Value<T["_"]["columns"][(F extends { field: infer V } ? V : N) & Name<T>]>; count: number }[];

/** One value of a column. That of an array is an element, and one that Inlay does not know is text. */
type Value<C extends Column> = C["dataType"] extends "json" | "custom" | "buffer"
  ? string
  : C["_"]["data"] extends readonly (infer Element)[]
    ? Element
    : C["_"]["data"];

/** A bound or a total. It is text for a date, and where a `number` would round it. */
type Shown = number | string | null;
type Bound = number | bigint | string | Date;
type Key = OneOrMore<string | number | bigint>;
type Vector = readonly number[] | Float32Array;
type Sort<V extends string> = V | `-${V}`;
type OneOrMore<V> = V | readonly V[];
type Listed<L> = L extends readonly (infer N)[] ? N : never;
type Filtered<T extends Table, D extends Definition<T>> = ValueField<T, D> | (Listed<D["substrings"]> & Name<T>);

export {};
