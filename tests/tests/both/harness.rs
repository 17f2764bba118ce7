//! The other tests are only as good as the harness.

use inlay_tests::{Db, Server, on_both_hosts, params, wait_until};

on_both_hosts! {
    fn values_come_back_alike(db: &Db) {
        db.run(&format!("CREATE TABLE t (i bigint, t text, b {})", db.pick("blob", "bytea")));
        db.rows("INSERT INTO t (b, t, i) VALUES ($3, $2, $1)", params![-7, "é", vec![0, 255]]);
        let sql = "SELECT i, t, b, NULL, i < 0, -12345.06, (SELECT sum(i) FROM t) FROM t";
        assert_eq!(db.connect().lines(sql, &[]), ["-7|é|\\x00ff|NULL|1|-12345.06|-7"]);
        db.fails("SELECT * FROM absent", &["absent"]);
    }
}

#[test]
fn a_killed_server_recovers_and_its_standby_follows() {
    let primary = Server::new(&[]);
    let db = primary.new_bare_db("");
    db.run("CREATE TABLE t AS SELECT 1 AS id");
    let standby = primary.standby(&[]);
    primary.kill();
    assert!(db.try_run("SELECT 1").is_err());
    primary.start();
    assert!(primary.log().contains("automatic recovery"));
    db.connect().run("INSERT INTO t VALUES (2)");
    let reader = standby.connect(db.name());
    wait_until("the standby catches up", || reader.integers("SELECT id FROM t", &[]) == [1, 2]);
}
