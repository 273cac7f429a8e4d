use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::ast::{Literal, StatementKind};
use super::*;

const SCRIPT: &str = "
    DEFINE env = 'prod'; -- a comment
    CREATE TYPE point AS STRUCT<x DOUBLE, `y é` MAP<STRING, ARRAY<DECIMAL(4, 2)>>>;
    CREATE OR REPLACE STREAM ${env}_s (k INT KEY, p point, h BYTES HEADER('h')) WITH (FORMAT='JSON');
    CREATE TABLE IF NOT EXISTS t WITH (PARTITIONS=2) AS SELECT k, COUNT(*) n FROM s
        WINDOW HOPPING (SIZE 2 WEEKS, ADVANCE BY 1 WEEK, TIME ZONE 'UTC', OFFSET -1 HOUR)
        WHERE k NOT IN (1, -2.5, 3e1) GROUP BY (k, p->x) HAVING COUNT(*) > 1 EMIT FINAL;
    SELECT a.*, p->*, TRANSFORM(m, (k, v) => CASE WHEN k LIKE 'a!%' ESCAPE '!' THEN v[1] END)
        FROM s a LEFT JOIN u WITHIN (1 SECOND, 2 DAYS) GRACE PERIOD 1 MINUTE ON a.k = u.k
        JOIN t FOR SYSTEM_TIME AS OF a.ROWTIME ON a.k = t.k EMIT CHANGES LIMIT 5;
    INSERT INTO s (k, p) VALUES (1, STRUCT(x := CAST('1' AS DOUBLE))); /* another */
    ASSERT NULL VALUES t (k) KEY (1); SET 'a' = 'b'; TERMINATE ALL; PRINT 'x' FROM BEGINNING;
    ALTER STREAM s ADD COLUMN z INT; DROP TABLE IF EXISTS t DELETE TOPIC; EXPLAIN SELECT * FROM s";

fn shown(text: &str) -> String {
    parse_expression(text).unwrap().to_string()
}

fn help(script: &str) -> String {
    parse_script(script, &[]).unwrap_err().help.unwrap()
}

#[test]
fn every_kind_of_statement_parses() {
    assert_eq!(parse_script(SCRIPT, &[]).unwrap().len(), 13);
}

#[test]
fn operators_bind_as_in_ksqldb() {
    assert_eq!(shown("a or not b = 1 and c"), "A OR ((NOT (B = 1)) AND C)");
    assert_eq!(shown("a - b - -2 * -c[1]"), "(A - B) - (-2 * (-(C[1])))");
    assert_eq!(shown("a || b + 1 || c is not null"), "NOT (CONCAT(A, B + 1, C) IS NULL)");
    assert_eq!(shown("a between 1 and 2 and b"), "(A BETWEEN 1 AND 2) AND B");
}

#[test]
fn equality_ignores_place_case_and_parentheses() {
    assert_eq!(parse_expression("f(a+1)"), parse_expression("  F((`A`) + 1)"));
    assert_ne!(parse_expression("a + b"), parse_expression("b + a"));
}

#[test]
fn smallest_bigint_is_a_literal_and_one_less_is_refused() {
    assert_eq!(shown("-9223372036854775808"), Literal::Integer(i64::MIN).to_string());
    assert!(parse_expression("-9223372036854775809").is_err());
}

#[test]
fn variable_cannot_add_syntax() {
    let variables = [("v".into(), "x'; DROP STREAM s; --".into())];
    let statements = parse_script("SET 'k' = '${v} $${v} ${w}'", &variables).unwrap();
    let [ast::Statement { kind: StatementKind::Set { value, .. }, .. }] = &statements[..] else {
        panic!("{statements:?}");
    };
    assert_eq!(value.as_deref(), Some("x'; DROP STREAM s; -- ${v} ${w}"));
    let error = parse_script("SELECT ${v} FROM s", &variables).unwrap_err();
    assert_eq!(error.span, Span { start: 7, end: 11 });
}

#[test]
fn definitions_that_double_are_refused() {
    let variables = "DEFINE a = 'x';".to_string() + &"DEFINE a = '${a}${a}';".repeat(64);
    assert!(parse_script(&variables, &[]).unwrap_err().message.contains("16 MiB"));
    let types = (0..64).map(|n| format!("CREATE TYPE t{} AS MAP<t{n}, t{n}>;", n + 1));
    let types = "CREATE TYPE t0 AS INT;".to_string() + &types.collect::<String>();
    assert!(parse_script(&types, &[]).unwrap_err().message.contains("parts"));
}

#[test]
fn errors_suggest_the_fix() {
    assert_eq!(help("SELECT a FROM s WINDOW TUMBLNG (SIZE 1 DAY)"), "did you mean TUMBLING?");
    assert_eq!(help("SELECT a FROM s GROPU BY a"), "did you mean GROUP BY?");
    assert_eq!(help("CREATE STREAM s (a BIGNIT)"), "did you mean BIGINT?");
    assert!(help("SELECT a FROM s ORDER BY a").contains("no ORDER BY"));
    assert!(help("SELECT COUNT(DISTINCT a) FROM s").contains("COUNT_DISTINCT"));
    assert!(help("SELECT a FROM (SELECT a FROM s)").contains("no subqueries"));
}

#[test]
fn deep_nesting_is_refused_and_long_lists_are_not() {
    let nests = [
        ("(", ")"),
        ("f(", ")"),
        ("f(x => ", ")"),
        ("NOT ", ""),
        ("a IN (", ")"),
        ("CASE WHEN a THEN ", " END"),
        ("STRUCT(a := ", ")"),
        ("", " + 1"),
        ("", "->a"),
    ];
    for (open, close) in nests {
        let nested = |depth| open.repeat(depth) + "a" + &close.repeat(depth);
        assert!(parse_expression(&nested(MAX_DEPTH - 1)).is_ok(), "{open}{close}");
        assert!(parse_expression(&nested(10_000)).unwrap_err().message.contains("deep"));
    }
    for term in [" AND a = 1", " OR a", " || a"] {
        assert!(parse_expression(&format!("a{}", term.repeat(10_000))).is_ok());
    }
    assert!(parse_expression(&format!("a IN (0{})", ", 1".repeat(10_000))).is_ok());
}

#[test]
fn mutated_scripts_never_panic() {
    let mut rng = StdRng::seed_from_u64(7);
    let original: Vec<char> = SCRIPT.chars().collect();
    let mut refused = 0;
    for _ in 0..2000 {
        let mut script = original.clone();
        for _ in 0..rng.random_range(1..4) {
            let at = rng.random_range(0..script.len());
            let cut = at..script.len().min(at + rng.random_range(0..12));
            let pasted = original.sample(&mut rng, 2).copied().collect::<Vec<_>>();
            script.splice(cut, pasted);
        }
        let script: String = script.into_iter().collect();
        if let Err(error) = parse_script(&script, &[]) {
            assert!(error.render("a.sql", &script).contains('^'));
            refused += 1;
        }
    }
    assert!(refused > 1000);
}
