//! The manual's recipes, with the real servers.

use crate::support::Repo;
use crate::support::services::recipe;

#[test]
fn postgres_and_redis_are_fresh_for_each_test_also_for_root_in_a_container() {
    let config =
        format!("tools = ['psql', 'redis-cli']\n{}{}", recipe("postgres"), recipe("redis"));
    let script = r#"psql "$DATABASE_URL" -c 'create table t (n int); insert into t values (7)'
        test "$(psql -Atc 'select n from t')" = 7
        test "$(redis-cli -u "$REDIS_URL" incr n)" = 1"#;
    let mut repo = Repo::scripts(&config, &[("a", script), ("b", script), ("c", script)]);
    repo.install("postgresql", &["initdb", "postgres", "psql"]);
    repo.install("redis-server", &["redis-server", "redis-cli"]);
    for level in ["full", "confined"] {
        let run = repo.run(&["-j2"]);
        run.exits(0).gives(&[("a.sh", "pass"), ("b.sh", "pass"), ("c.sh", "pass")]);
        let report = run.report();
        assert_eq!(report.level, level);
        assert!(report.tests.iter().all(|test| test.notes.is_empty()), "{}", run.json);
        repo.enter_container();
    }
}

#[test]
fn moto_forgets_each_tests_buckets() {
    let script = r#"if curl -fs "$AWS_ENDPOINT_URL/bucket"; then exit 1; fi
        curl -fsS -X PUT -H 'x-amz-acl: public-read' "$AWS_ENDPOINT_URL/bucket"
        curl -fsS "$AWS_ENDPOINT_URL/bucket""#;
    let mut repo = Repo::scripts(&recipe("aws"), &[("a", script), ("b", script)]);
    repo.install("moto", &["moto_server"]);
    for level in super::LEVELS {
        repo.run(&[level, "-j1"]).exits(0).gives(&[("a.sh", "pass"), ("b.sh", "pass")]);
    }
}
