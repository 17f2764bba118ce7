//! The application of `examples/rails`.

use std::fs;
use std::process::Command;

use inlay_tests::{
    Db, Host, Server, on_both_hosts, output_of, repository, scratch_folder, sqlite_extension,
};

use crate::support::code_on;

on_both_hosts! {
    fn rails(db: &Db) {
        let app = scratch_folder();
        output_of(Command::new("cp").arg("-r").arg(repository().join("examples/rails/.")).arg(app.path()));
        let rails = |arguments: &[&str]| {
            let mut rails = Command::new(app.path().join("bin/rails"));
            rails.current_dir(&app).env("INLAY", sqlite_extension());
            rails.env_remove("PGDATABASE").env_remove("DATABASE_URL");
            if db.host() == Host::Postgres {
                Server::shared().aim(&mut rails).env("PGDATABASE", db.name());
            }
            output_of(rails.args(arguments))
        };
        let schema = || fs::read_to_string(app.path().join("db/schema.rb")).unwrap();

        rails(&["db:create", "db:migrate"]);
        let first = schema();
        assert_eq!(first.matches("create_table").count(), 1, "{first}");
        // The tests run in parallel, each process in a database that is made from the dump.
        let printed = rails(&["test"]);
        assert!(printed.contains("10 runs"), "{printed}");
        let printed = rails(&["runner", &code_on("docs/rails.md", "ruby")]);
        assert_eq!(printed, "Trail shoe\n1\nTrail <mark>shoe</mark>\nNordlys\nNordlys");

        fs::write(app.path().join("db/migrate/20260102000000_revise.rb"), REVISE).unwrap();
        rails(&["db:migrate"]);
        let revised = schema();
        assert!(revised.contains(r#"name: "brands""#), "{revised}");
        assert_eq!(rails(&["runner", "puts Product.search('trial').pluck(:title)"]), "Trail shoe");
        rails(&["db:schema:load", "db:schema:dump"]);
        assert_eq!(schema(), revised);
        rails(&["db:rollback"]);
        assert_eq!(schema(), first);
    }
}

/// Redefines the index and adds another, and then changes the table in a way that rebuilds it on SQLite.
const REVISE: &str = "
class Revise < ActiveRecord::Migration[6.1]
  def change
    remove_search_index :products, 'name^3, about, brand value, price value'
    rename_column :products, :name, :title
    add_search_index :products, 'title, about', defaults: { fuzzy: true }
    add_search_index :products, 'brand value', name: 'brands'
    change_column_default :products, :about, from: nil, to: ''
  end
end
";
