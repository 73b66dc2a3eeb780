//! What the compiler says about the commonest mistakes in a plan.
//!
//! Each is checked by `rustc` against the library that cargo has just built, so nothing is built
//! twice. The phrases that make a message useful are pinned, and not rustc's layout.

use std::path::PathBuf;
use std::process::Command;

const PRELUDE: &str = "
    use sagafold::{Cx, Plan, StepResult};
    struct Shop;
    async fn charge(_: Cx<Shop>, cents: u64) -> StepResult<String> { Ok(cents.to_string()) }
    async fn refund(_: Cx<Shop>, _: u64, _: Option<String>) -> StepResult<()> { Ok(()) }
    async fn mail(_: Cx<Shop>, _: String) -> StepResult<()> { Ok(()) }
";

/// Whichever build of the library is the newest cannot be older than its source.
fn library() -> PathBuf {
    let test = std::env::current_exe().unwrap();
    let files = test.parent().unwrap().read_dir().unwrap().map(|file| file.unwrap().path());
    let is_library = |path: &PathBuf| {
        let name = path.file_name().unwrap().to_string_lossy();
        name.starts_with("libsagafold-") && name.ends_with(".rlib")
    };
    files
        .filter(is_library)
        .max_by_key(|path| path.metadata().unwrap().modified().unwrap())
        .unwrap()
}

fn compile(plan: &str) -> String {
    let (directory, library) = (tempfile::tempdir().unwrap(), library());
    let source = format!(
        "{PRELUDE} pub fn plan() {{\nlet mut s = Plan::<Shop, u64>::new(\"pay\");\n{plan}\n}}"
    );
    let file = directory.path().join("plan.rs");
    std::fs::write(&file, source).unwrap();
    let output = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()))
        .args(["--edition=2024", "--crate-type=lib", "--emit=metadata", "-Adead_code", "--out-dir"])
        .arg(directory.path())
        .arg(format!("--extern=sagafold={}", library.display()))
        .arg(format!("-Ldependency={}", library.parent().unwrap().display()))
        .arg(file)
        .output();
    String::from_utf8(output.unwrap().stderr).unwrap()
}

/// Asserts that the compiler's first message about a plan has these phrases.
#[track_caller]
fn says(plan: &str, phrases: &[&str]) {
    let messages = compile(plan);
    let is_noise = messages.contains("trait bounds were not satisfied");
    assert!(!is_noise, "a second message obscures the first:\n{messages}");
    let first = messages.split("\n\n").next().unwrap();
    for phrase in phrases {
        assert!(first.contains(phrase), "{phrase:?} is not in the first message of:\n{messages}");
    }
}

#[test]
fn a_right_plan_draws_no_message() {
    let plan = r#"let receipt = s.step("charge", s.input(), charge).compensate(refund);
                  s.step("mail", receipt, mail).on_commit();"#;
    assert_eq!(compile(plan), "");
}

#[test]
fn an_argument_of_the_wrong_type() {
    says(
        r#"s.step("mail", s.input(), mail).on_commit();"#,
        &[
            "expected function signature `fn(Cx<_>, u64)",
            "found function signature `fn(Cx<_>, String)",
        ],
    );
}

#[test]
fn a_step_without_an_ending() {
    says(r#"s.step("charge", s.input(), charge);"#, &["a call needs an ending"]);
    says(
        r#"let receipt = s.step("charge", s.input(), charge); _ = s.finish(receipt);"#,
        &["is not a handle", "a step gives its handle once it has an ending"],
    );
}

#[test]
fn a_compensation_with_the_wrong_signature() {
    says(
        r#"async fn undo(_: Cx<Shop>, _: u64, _: String) -> StepResult<()> { Ok(()) }
           s.step("charge", s.input(), charge).compensate(undo);"#,
        &["expected function signature `fn(Cx<_>, _, Option<String>)"],
    );
    says(
        r#"async fn undo(_: Cx<Shop>, _: u64) -> StepResult<()> { Ok(()) }
           s.step("charge", s.input(), charge).compensate(undo);"#,
        &["expected to take 3 arguments, but it takes 2"],
    );
}

#[test]
fn a_type_without_serde_derives() {
    says(
        r#"struct Receipt;
           async fn print(_: Cx<Shop>, _: u64) -> StepResult<Receipt> { Ok(Receipt) }
           s.step("print", s.input(), print).read_only();"#,
        &["`Receipt` cannot be stored in a saga's log", "#[derive(serde::Serialize"],
    );
}

#[test]
fn a_fan_out_over_something_that_is_not_a_list() {
    says(
        r#"s.for_each("charge", s.input(), charge).compensate(refund);"#,
        &["`Out<u64>` is not a handle to a list", "`s.compute(..)` takes a list out"],
    );
}

#[test]
fn a_step_for_another_application() {
    says(
        r#"struct Bank;
           async fn debit(_: Cx<Bank>, _: u64) -> StepResult<()> { Ok(()) }
           s.step("debit", s.input(), debit).pivot();"#,
        &[
            "expected function signature `fn(Cx<Shop>, _)",
            "found function signature `fn(Cx<Bank>, _)",
        ],
    );
}
