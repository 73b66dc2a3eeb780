use sagafold::StepResult;
use sagafold_sagas::Call;
use sagafold_sagas::undo::{self, Conflict};
use sqlx::{AssertSqlSafe, Executor, Postgres};

use crate::support::{Scratch, TestDb};

/// A database whose tables are covered.
struct Covered {
    db: Scratch<Postgres>,
    tables: Vec<&'static str>,
}

const ACCOUNTS: &str = "CREATE TABLE accounts (id int PRIMARY KEY, cents int, tag text UNIQUE);
    INSERT INTO accounts VALUES (1, 100, 'a'), (2, 200, 'b')";
const FAMILY: &str = "CREATE TABLE parents (id int PRIMARY KEY, code text UNIQUE);
    CREATE TABLE children (id int PRIMARY KEY,
        parent int REFERENCES parents ON DELETE CASCADE,
        code text REFERENCES parents (code) ON UPDATE CASCADE ON DELETE SET NULL);
    INSERT INTO parents VALUES (1, 'a'), (2, 'b');
    INSERT INTO children VALUES (1, 1, 'b'), (2, 2, 'a'), (3, 1, NULL)";
const LEFT_OVER: &str =
    "SELECT (SELECT count(*) FROM sagafold_claims) + (SELECT count(*) FROM sagafold_undo)";

impl Covered {
    async fn new(schema: &str, tables: &[&'static str]) -> Self {
        let db = Postgres::empty().await;
        db.run(schema).await;
        undo::install(&db, tables).await.unwrap();
        Self { db, tables: tables.to_vec() }
    }

    async fn step(&self, saga: &str, step: &str, sql: &str) -> StepResult<()> {
        let call = Call::action(&format!("{saga}/{step}")).in_saga(saga);
        undo::action(&*self.db, &call, async |tx| {
            tx.execute(sqlx::raw_sql(AssertSqlSafe(sql))).await?;
            Ok(())
        })
        .await
    }

    async fn undo(&self, saga: &str, step: &str) -> StepResult<()> {
        let call = Call::compensation(&format!("{saga}/{step}")).in_saga(saga);
        undo::compensation(&*self.db, &call).await
    }

    async fn conflicts(&self, saga: &str, step: &str) -> Vec<Conflict> {
        let before = self.rows().await;
        let error = self.undo(saga, step).await.unwrap_err();
        assert_eq!(self.rows().await, before, "nothing is overwritten");
        error.failure().reason().unwrap_or_else(|| panic!("{error}"))
    }

    async fn rows(&self) -> Vec<String> {
        let select = |table| format!("SELECT (t.*)::text FROM {table} t");
        let sql = self.tables.iter().map(select).collect::<Vec<_>>().join(" UNION ALL ");
        let sql = AssertSqlSafe(sql + " ORDER BY 1");
        sqlx::query_scalar(sql).fetch_all(&*self.db).await.unwrap()
    }

    /// Checks that `sql` changes something, and that undoing it leaves no trace.
    async fn restores(&self, sql: &str) {
        let (before, saga) = (self.rows().await, crate::support::unique("saga"));
        self.step(&saga, "s", sql).await.unwrap();
        assert_ne!(self.rows().await, before, "{sql}");
        self.undo(&saga, "s").await.unwrap();
        assert_eq!(self.rows().await, before, "{sql}");
        assert_eq!(self.db.run(LEFT_OVER).await, 0);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn every_kind_of_column_and_name_is_restored_exactly() {
    let table = r#""Odd ""Table"" %s""#;
    let schema = format!(
        r#"CREATE TYPE pair AS (a int, b text);
        CREATE TABLE {table} (
            "Key; 1" text, t timestamptz, serial int GENERATED ALWAYS AS IDENTITY, gone int,
            "select" numeric, double numeric GENERATED ALWAYS AS ("select" * 2) STORED,
            f float8, j json, jb jsonb, a int[], b bytea, i interval, c char(3), p pair, m money,
            "it's $1" text COLLATE "POSIX", PRIMARY KEY ("Key; 1", t));
        ALTER TABLE {table} DROP gone;
        INSERT INTO {table} VALUES
            ('k''1', '2024-03-01 10:00:00.123456+05', DEFAULT, 12345678901234567890.1234567890120,
             DEFAULT, 0.1::float8 + 0.2, '{{"b": 1,  "b": 2}}', 'null', '[0:1]={{1,NULL}}', '\x00ff',
             '-1 mon 2 days -00:00:01', 'a', '(,)', 1.5, 'NULL'),
            ('k''1', 'infinity', DEFAULT, 'NaN', DEFAULT, '-0', NULL, NULL, '{{}}', '', NULL, NULL,
             NULL, NULL, '')"#
    );
    let db = Covered::new(&schema, &[table]).await;
    let odd_session = "SET LOCAL TimeZone = 'Asia/Tokyo'; SET LOCAL DateStyle = 'SQL, DMY';
        SET LOCAL extra_float_digits = -3; SET LOCAL IntervalStyle = 'sql_standard';";
    for sql in [
        format!("DELETE FROM {table}"),
        format!(r#"INSERT INTO {table} ("Key; 1", t) VALUES ('', now())"#),
        format!(
            r#"UPDATE {table} SET "select" = 1, f = 0, j = '1', jb = '1', a = NULL, b = NULL,
            i = '0', c = 'z', p = '(1,x)', m = 0, "it's $1" = NULL"#
        ),
    ] {
        db.restores(&format!("{odd_session} {sql}")).await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn writes_are_undone_in_reverse() {
    let db = Covered::new(ACCOUNTS, &["accounts"]).await;
    db.restores(
        "UPDATE accounts SET tag = 'spare' WHERE id = 1; UPDATE accounts SET tag = 'a' WHERE id = 2;
         UPDATE accounts SET tag = 'b' WHERE id = 1",
    )
    .await;
    db.restores(
        "DELETE FROM accounts WHERE id = 1; INSERT INTO accounts VALUES (1, 5, 'x'), (3, 0, 'a');
         INSERT INTO accounts VALUES (2) ON CONFLICT (id) DO UPDATE SET cents = 7",
    )
    .await;
    db.restores("INSERT INTO accounts SELECT generate_series(3, 500)").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn cascades_and_partitions_are_undone() {
    let db = Covered::new(FAMILY, &["parents", "children"]).await;
    db.restores("DELETE FROM parents WHERE id = 1").await;
    db.restores("DELETE FROM parents").await;
    db.restores("UPDATE parents SET code = code || '2'").await;
    db.restores("INSERT INTO parents VALUES (3); INSERT INTO children VALUES (4, 3)").await;

    let parted = "CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (10);
        CREATE TABLE high PARTITION OF parted DEFAULT; INSERT INTO parted VALUES (1)";
    Covered::new(parted, &["parted"]).await.restores("UPDATE parted SET id = 11").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn total_kept_by_a_trigger_is_undone_once() {
    let schema = format!(
        "{ACCOUNTS}; CREATE TABLE total (id int PRIMARY KEY, cents int);
        INSERT INTO total VALUES (0, 300);
        CREATE FUNCTION add_up() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            UPDATE total SET cents = cents + NEW.cents - OLD.cents; RETURN NULL; END $$;
        CREATE TRIGGER add_up AFTER UPDATE ON accounts FOR EACH ROW EXECUTE FUNCTION add_up()"
    );
    let db = Covered::new(&schema, &["accounts", "total"]).await;
    db.restores("UPDATE accounts SET cents = cents + 5").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn row_stays_claimed_until_its_saga_commits_or_is_wholly_undone() {
    let db = Covered::new(ACCOUNTS, &["accounts"]).await;
    let add = "UPDATE accounts SET cents = cents + 1 WHERE id = 1";
    let waits = async |saga, holder| {
        let error = db.step(saga, "1", add).await.unwrap_err().to_string();
        assert!(error.starts_with("not") && error.ends_with(&format!("saga {holder}")), "{error}");
    };
    db.step("a", "1", add).await.unwrap();
    db.step("a", "2", add).await.unwrap();
    db.undo("a", "2").await.unwrap();
    waits("b", "a").await;
    db.undo("a", "1").await.unwrap();

    db.step("b", "1", add).await.unwrap();
    waits("c", "b").await;
    undo::commit(&*db.db, &Call::commit("b/commit").in_saga("b")).await.unwrap();
    assert_eq!(db.db.run(LEFT_OVER).await, 0);
    db.step("c", "1", add).await.unwrap();
    assert_eq!(db.rows().await, ["(1,102,a)", "(2,200,b)"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn dirty_row_blocks_undo_even_if_changed_back() {
    let db = Covered::new(ACCOUNTS, &["accounts"]).await;
    db.step("a", "1", "UPDATE accounts SET cents = 70").await.unwrap();
    db.db.run("UPDATE accounts SET cents = 5 WHERE id = 1").await;
    db.db.run("UPDATE accounts SET cents = 70 WHERE id = 1").await;

    let [row] = &db.conflicts("a", "1").await[..] else { panic!("one conflict") };
    assert_eq!((&*row.table, row.key["id"].as_deref()), ("accounts", Some("1")));
    let cents =
        [&row.before, &row.after, &row.current].map(|i| i.clone().unwrap()["cents"].clone());
    assert_eq!(cents.map(Option::unwrap), ["100", "70", "70"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn operator_forces_or_keeps_each_row() {
    let db = Covered::new(ACCOUNTS, &["accounts"]).await;
    db.step("a", "1", "UPDATE accounts SET cents = 0; INSERT INTO accounts VALUES (3)")
        .await
        .unwrap();
    db.db.run("UPDATE accounts SET cents = 5 WHERE id < 3").await;
    let seen = db.conflicts("a", "1").await;
    assert!(undo::keep(&db.db, &seen[1]).await.unwrap());

    db.db.run("DELETE FROM accounts WHERE id = 1").await;
    assert!(!undo::force(&db.db, &seen[0]).await.unwrap(), "it has changed since they looked");
    let seen = db.conflicts("a", "1").await;
    assert_eq!((seen.len(), &seen[0].current), (1, &None));
    assert!(undo::force(&db.db, &seen[0]).await.unwrap());

    db.undo("a", "1").await.unwrap();
    assert_eq!(db.rows().await, ["(1,100,a)", "(2,5,b)"]);
    assert_eq!(db.db.run(LEFT_OVER).await, 0);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn undo_never_destroys_what_others_did_around_its_rows() {
    let update = "UPDATE children SET code = NULL WHERE id = 1";
    for (step, outsider, problem) in [
        ("INSERT INTO parents VALUES (3)", "INSERT INTO children VALUES (9, 3)", "someone else"),
        ("DELETE FROM parents WHERE id = 2", "INSERT INTO parents VALUES (9, 'b')", "constraint"),
        ("DELETE FROM children WHERE id = 3", "INSERT INTO children VALUES (3)", "outside"),
        (update, "TRUNCATE children", "outside"),
        (update, "ALTER TABLE children RENAME code TO label", "outside"),
        (update, "ALTER TABLE children DISABLE TRIGGER USER; DELETE FROM children", "outside"),
    ] {
        let db = Covered::new(FAMILY, &["parents", "children"]).await;
        db.step("a", "1", step).await.unwrap();
        db.db.run(outsider).await;
        let conflicts = db.conflicts("a", "1").await;
        assert!(conflicts[0].problem.contains(problem), "{outsider}: {conflicts:?}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn column_added_in_mid_saga_is_no_conflict() {
    let db = Covered::new(ACCOUNTS, &["accounts"]).await;
    db.step("a", "1", "DELETE FROM accounts WHERE id = 1; UPDATE accounts SET cents = 0")
        .await
        .unwrap();
    db.db.run("ALTER TABLE accounts ADD extra int NOT NULL DEFAULT 9").await;
    undo::install(&db.db, &["accounts"]).await.unwrap();
    db.undo("a", "1").await.unwrap();
    assert_eq!(db.rows().await, ["(1,100,a,9)", "(2,200,b,9)"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn what_cannot_be_restored_is_refused() {
    let db =
        Covered::new(&format!("{ACCOUNTS}; {FAMILY}; CREATE TABLE heap (n int)"), &["accounts"])
            .await;
    for (table, cause) in
        [("heap", "no primary key"), ("parents", "cascade into children"), ("typo", "not exist")]
    {
        let error = undo::install(&db.db, &[table]).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    for (sql, cause) in [
        ("UPDATE accounts SET id = id + 10", "primary keys"),
        ("TRUNCATE accounts", "cannot truncate"),
        ("DELETE FROM accounts; INSERT INTO heap VALUES (1)", "heap, which the undo log does not"),
        ("DELETE FROM parents", "does not cover"),
    ] {
        let error = db.step("a", "1", sql).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!((db.rows().await.len(), db.db.run(LEFT_OVER).await), (2, 0));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn outside_writer_needs_no_grants_or_search_path() {
    let db = Covered::new(ACCOUNTS, &["accounts"]).await;
    db.step("a", "1", "UPDATE accounts SET cents = 0").await.unwrap();
    let here: String =
        sqlx::query_scalar("SELECT current_schema()").fetch_one(&*db.db).await.unwrap();
    db.db
        .run(&format!(
            "CREATE ROLE {here}; GRANT USAGE ON SCHEMA {here} TO {here};
            GRANT ALL ON accounts TO {here}; SET LOCAL ROLE {here}; SET LOCAL search_path = '';
            UPDATE {here}.accounts SET cents = 0 WHERE id = 1"
        ))
        .await;
    assert_eq!(db.conflicts("a", "1").await.len(), 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn conflicts_are_cut_to_fit_a_reason() {
    let db = Covered::new("CREATE TABLE notes (id int PRIMARY KEY, body text)", &["notes"]).await;
    let fill = "INSERT INTO notes SELECT generate_series(1, 30), repeat('x', 100000)";
    db.step("a", "1", fill).await.unwrap();
    db.db.run("UPDATE notes SET body = body").await;
    assert_eq!(db.conflicts("a", "1").await.len(), 5);

    db.db.run("UPDATE notes SET body = repeat('x', 2000000) WHERE id = 1").await;
    let error = db.undo("a", "1").await.unwrap_err();
    assert!(error.failure().reason::<String>().unwrap().contains("notes is too large to show"));
}
