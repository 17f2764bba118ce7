import { drizzle } from "drizzle-orm/node-postgres";

// The driver reads PGDATABASE and its like.
export const db = drizzle({ connection: { allowExitOnIdle: true }, casing: "snake_case" });
