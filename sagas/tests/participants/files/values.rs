//! Values stay data, and stay exact.

use sagafold::{Cx, Plan};
use sagafold_sagas::file::{HttpStep, InputTemplate};

use super::*;

fn render(expression: &str, input: &str) -> String {
    let template: InputTemplate = format!("{{{{ {expression} }}}}").parse().unwrap();
    template.render(&input.parse().unwrap()).unwrap_or_else(|why| format!("error: {why}"))
}

#[tokio::test]
async fn hostile_text_changes_only_the_value() {
    let site = Site::new().await;
    let steps = r#"
        [[step]]
        name = "a"
        read_only = true
        action.method = "{{ input.verb }}"
        action.url = "@/x/{{ input.v }}/y?q={{ input.v }}&last=1"
        action.headers = { X-Note = "<{{ input.v }}>" }
        action.body = { whole = "{{ input.v }}", part = "<{{ input.v }}>", fixed = [1.50, true] }"#;
    let engine = site.saga(steps).await;
    let text = "../a?b#c&d=e%2e\\\"\r\nHost: é {{ secret.key }}";
    let input = serde_json::json!({"verb": "patch", "v": text});
    assert!(run(&engine, &input.to_string()).await.starts_with('{'));
    let seen = site.take().remove(0);
    let encoded =
        "..%2Fa%3Fb%23c%26d%3De%252e%5C%22%0D%0AHost%3A%20%C3%A9%20%7B%7B%20secret.key%20%7D%7D";
    assert_eq!(seen.line, format!("PATCH /x/{encoded}/y?q={encoded}&last=1"));
    assert_eq!(
        seen.headers["x-note"],
        "<../a?b#c&d=e%252e\\\"%0D%0AHost: %C3%A9 {{ secret.key }}>"
    );
    let (whole, part) = (serde_json::json!(text), serde_json::json!(format!("<{text}>")));
    assert_eq!(seen.body, format!(r#"{{"fixed":[1.50,true],"part":{part},"whole":{whole}}}"#));

    let refusals = [
        (r#"{"verb": "GET", "v": ".."}"#, "another path"),
        (r#"{"verb": "GET", "v": "."}"#, "another path"),
        (r#"{"verb": "GET", "v": ""}"#, "another path"),
        (r#"{"verb": "GET", "v": null}"#, "`input.v` is null"),
        (r#"{"verb": "GET", "v": [1]}"#, "`input.v` is a list"),
        (r#"{"verb": "GET", "V": 1}"#, "the field `v` is missing, though there is a `V`"),
        (r#"{"verb": "CONNECT", "v": 1}"#, "is not a method"),
    ];
    for (input, cause) in refusals {
        let told = run(&engine, input).await;
        assert!(told.starts_with("refused") && told.contains(cause), "{told}");
    }
    assert!(site.take().is_empty());
}

#[tokio::test]
async fn a_value_that_an_output_lacks_leaves_no_doubt() {
    let site = Site::new().await;
    let steps = "step = [
        { name = 'a', action = '@/a', compensate = '@/undo-a' },
        { name = 'b', action = '@/b/{{ steps.a.id }}', compensate = '@/undo-b' },
        { name = 'c', when = 'input.vip', action = '@/{{ input.lounge }}', read_only = true },
    ]";
    let engine = site.saga(steps).await;
    for (reply, cause) in [("{}", "the field `id` is missing"), (r#"{"id": ".."}"#, "another path")]
    {
        site.next("/a", 200, reply);
        assert_has(&run(&engine, r#"{"vip": false}"#).await, cause);
        assert_eq!(site.lines(), ["POST /a", "POST /undo-a"]);
    }
    assert_has(&run(&engine, r#"{"vip": true}"#).await, "the input does not suit step `c`");
}

#[tokio::test]
async fn numbers_and_objects_keep_their_bytes() {
    let site = Site::new().await;
    let steps = r#"
        output = [
            "{{ input.huge }}", "{{ input.long }}", "{{ input.price | default(0) }}",
            "{{ input.big + 1 }}", "{{ input.list | first }}", "{{ {'p': input.list[-1].z} }}",
            "{{ input.list | map(attribute='z') | list }}", "{{ none }}", "{{ input['a-b'] }} {{ 1 < 2 }}",
        ]
        step = [{ name = "a", sleep = "0s" }]"#;
    let (huge, long) = ("1".repeat(50), "0.12345678901234567890123");
    let input = format!(
        r#"{{"huge": {huge}, "long": {long}, "price": 10.10, "big": 18446744073709551616,
             "list": [{{"z": 1.0e2, "a": 1e400}}], "a-b": 2.50}}"#
    );
    let expected = format!(
        r#"[{huge},{long},10.10,18446744073709551617,{{"z":1.0e2,"a":1e400}},{{"p":1.0e2}},[1.0e2],null,"2.50 true"]"#
    );
    assert_eq!(run(&site.saga(steps).await, &input).await, expected);
    for expression in ["input > 0", "input | default(0)", "[input] | sum", "[input] | first"] {
        assert_has(&render(expression, long), "too many digits");
    }
}

#[test]
fn a_value_of_the_wrong_type_is_an_error_and_not_an_answer() {
    let input =
        r#"{"null": null, "text": "5", "nan": "NaN", "n": 5, "if": 7, "list": [{"n": 1}, {}]}"#;
    let refusals = [
        ("input.null <= 5000", "no order"),
        ("input.text > 0", "no order"),
        ("input.null >= input.null", "no order"),
        ("0 < input.n < input.text", "no order"),
        ("true and not (1 if input.n + 1 > input.text else 2)", "no order"),
        ("input.text * 100", "cannot be multiplied"),
        ("100 * input.text", "cannot be multiplied"),
        ("1 < 2 * input.text", "cannot be multiplied"),
        ("input.text + input.text", "cannot be added"),
        ("input.null | int", "not a number"),
        ("input.nan | int", "not a number"),
        ("[input.text, 9] | max", "mixes"),
        ("input.list | sum(attribute='n')", "is missing"),
        ("input.list | sum('n')", "is missing"),
        ("input.no > 1", "input.no"),
        ("1 > input.no", "input.no"),
        ("2 * input.no", "input.no"),
    ];
    for (expression, cause) in refusals {
        assert_has(&render(expression, input), cause);
    }
    let answers = [
        ("input.text | int >= 5", "true"),
        ("0 < input.n <= 5 < input.if", "true"),
        ("not input.n < 2 and input.text > '4' or false", "true"),
        ("input.text is not number == (input.n>1)", "true"),
        ("'a' if -input.n<-(2 * 2) else 'b'", "a"),
        ("{'k': [input.n > 2, 1]}.k[0]", "true"),
        ("2 * input.text | int * input.n + 2 ** 3 * -1", "42"),
        ("(input.n * 1e-1 < 1e+0) ~ input.n*input.if", "True35"),
        ("input.text + '-' + input.text", "5-5"),
        ("input.null | int(0)", "0"),
        ("input.list[:1] | sum(attribute='n')", "1"),
        ("input.no is defined and input.no > 1", "false"),
    ];
    assert_eq!(answers.map(|(it, _)| (it, render(it, input))), answers.map(|(a, b)| (a, b.into())));
}

#[test]
fn a_missing_value_is_never_an_empty_string() {
    let expressions = [
        "input.no",
        "input.list[3]",
        "input.no.deeper",
        "'a' ~ input.no",
        "input.no | upper",
        "input.no | string",
        "input.no | trim",
        "input.no | int",
        "input.no | length",
        "input.no + 1",
        "input.no == 1",
        "'y' if input.no else 'n'",
        "1 if false",
        "[input.no] | join",
        "input.list | map(attribute='no') | join",
        "input.list | map(attribute='no') | sum",
        "[input.no, 1] | max",
        "'%s' | format(input.no)",
        "'a' | replace('a', input.no)",
        "[] | first",
    ];
    let results = expressions.map(|it| (it, render(it, r#"{"list": [{}]}"#)));
    let silent: Vec<_> = results.iter().filter(|(_, it)| !it.starts_with("error")).collect();
    assert!(silent.is_empty(), "{silent:?}");
    assert_has(&render("input.a ~ input.no", r#"{"a": 1}"#), "`input.no`");
    assert_eq!(render("input.no | default('-')", "{}"), "-");
    assert_eq!(render("input | map(attribute='n') | sum", r#"[{"n": 1}, {"n": 2}]"#), "3");
    assert_eq!(render("input | join(', ')", r#"["a", 2]"#), "a, 2");
}

#[test]
fn work_is_bounded() {
    for expression in
        ["'x' * input", "([1] * input) | list", "[1] * input", "9 ** input", "1 // (input - input)"]
    {
        assert!(render(expression, "99999999").starts_with("error"), "{expression}");
    }
}

#[tokio::test]
async fn a_step_in_rust_can_use_a_template() {
    let site = Site::new().await;
    let request = "url = 'PUT {{ service.s }}/{{ input[0] }}'\nbody = { cents = '{{ input[1] }}' }";
    let step = HttpStep::new(request, &site.environment).unwrap();
    let mut s = Plan::<HttpStep, (String, u64)>::new("s");
    let debit = async |cx: Cx<HttpStep>, it| cx.app.request(&cx, &it)?.call::<String>(&cx).await;
    let debited = s.step("debit", s.input(), debit).pivot();
    let engine = crate::support::engine(step, &s.finish(debited).unwrap()).await;
    assert_eq!(run(&engine, r#"["a b", 5]"#).await, r#""/a%20b""#);
    assert_eq!(site.take()[0].body, r#"{"cents":5}"#);
    assert_has(&run(&engine, r#"["..", 5]"#).await, "undone: debit: rejected");
    assert_has(
        &HttpStep::new(request, &Environment::new()).unwrap_err().to_string(),
        "SAGAFOLD_SERVICE_S",
    );
}
