const { PGDATABASE: database, PGHOST: host = "localhost" } = process.env;

const sqlite = { dialect: "sqlite", schema: "./sqlite/schema.ts", dbCredentials: { url: "shop.db" } };
const postgres = { dialect: "postgresql", schema: "./postgres/schema.ts", dbCredentials: { host, database, ssl: false } };

export default { ...(database ? postgres : sqlite), casing: "snake_case" };
