import { db } from "#host/database";
import { productsSearch } from "#host/schema";

await productsSearch.drop(db);
