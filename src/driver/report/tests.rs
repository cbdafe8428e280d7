use proptest::prelude::*;

use super::*;

fn said(status: Option<u64>, text: &str) -> Report {
    Report {
        status,
        ..Report::new(text)
    }
}

fn failure(report: Report) -> Failure {
    report.into_failure("X", "Run `x login`.")
}

/// Each line is a status or `-`, a code, and a text.
const TABLE: &str = r#"
400 CONTEXT_WINDOW_EXCEEDED prompt is too long: 210000 tokens > 200000 maximum
413 CONTEXT_WINDOW_EXCEEDED prompt is too long
- CONTEXT_WINDOW_EXCEEDED {"code":"context_length_exceeded"}
429 CONTEXT_WINDOW_EXCEEDED Request too large for gpt on tokens per min (TPM): Limit 30000, Requested 50000. The input or output tokens must be reduced in order to run successfully.
413 REQUEST_TOO_LARGE .
400 REQUEST_TOO_LARGE Request payload size exceeds the limit: 20971520 bytes.
429 QUOTA insufficient_quota
400 QUOTA Your credit balance is too low
- QUOTA Usage limit reached. Try again in 1 month
429 QUOTA Rate limit reached. Try again in 3h20m
429 QUOTA Quota exceeded: GenerateRequestsPerDayPerProjectPerModel. Please retry in 21s.
- QUOTA 402 pay first
- RATE_LIMIT Usage limit reached. Try again in 1m45s
429 RATE_LIMIT Quota exceeded for quota metric 'requests per minute'
429 RATE_LIMIT You exceeded your current quota. Please retry in 21.5s.
429 RATE_LIMIT Tokens per minute exceeded; reduce the length of the messages
403 RATE_LIMIT You have exceeded a secondary rate limit
- RATE_LIMIT stream disconnected before completion: Rate limit reached. Try again in 2s.
429 PROVIDER Extra usage is required for long context requests
- PROVIDER stream disconnected before completion: Incomplete response returned, reason: content_filter
400 PROVIDER Output blocked by content filtering policy
- PROVIDER Invalid prompt: your prompt was flagged as potentially violating our usage policy.
403 PROVIDER Not available in your region
400 PROVIDER timeout must be a number
400 PROVIDER Invalid schema for function 'get_usage_limit'
- PROVIDER stream disconnected before completion: The encrypted content could not be verified
- PROVIDER something new
- MISSING_CREDENTIAL Not logged in · Please run /login
- MISSING_CREDENTIAL 401 invalid token
- MISSING_CREDENTIAL OAuth token has expired
400 MISSING_CREDENTIAL API key not valid. Please pass a valid API key.
529 SERVER .
503 SERVER The content filter is down
- SERVER Error: 503 try later
- TIMEOUT Request timed out
- TRANSPORT read ECONNRESET
"#;

#[test]
fn statuses_and_words_map_to_codes() {
    for line in TABLE.trim().lines() {
        let (status, rest) = line.split_once(' ').unwrap();
        let (code, text) = rest.split_once(' ').unwrap();
        let failure = failure(said(status.parse().ok(), text));
        assert_eq!(serde_json::json!(failure.code), code, "{line}");
    }
}

#[test]
fn a_delay_is_passed_on_if_dsh_would_wait_for_it() {
    let soon = failure(said(Some(429), "Slow down, try again in 1m45s"));
    assert_eq!(soon.code, Code::RateLimit);
    assert_eq!(soon.provider_retry_after_ms, Some(105_000));

    let with_header = |seconds| {
        failure(Report {
            delay: Some(Duration::from_secs(seconds)),
            ..said(Some(429), "Slow down")
        })
    };
    let longest = Failure::MAX_RETRY_DELAY.as_secs();
    let waited = with_header(longest);
    assert_eq!(waited.provider_retry_after_ms, Some(longest * 1000));
    let late = with_header(7200);
    assert_eq!(late.code, Code::Quota);
    assert_eq!(late.provider_retry_after_ms, None);
    let wait = late.limit.unwrap().resets_at.unwrap() - unix_now();
    assert!((7100..=7200).contains(&wait), "{wait}");
}

#[test]
fn a_cli_s_own_back_off_does_not_make_a_used_up_plan_a_rate_limit() {
    let limit = Limit {
        name: Some("five_hour".into()),
        resets_at: Some(4_102_444_800),
    };
    let report = Report {
        delay: Some(Duration::from_secs(2)),
        limit: limit.clone().into(),
        ..said(Some(429), "Usage limit reached")
    };
    let used_up = failure(report);
    assert_eq!(used_up.code, Code::Quota);
    assert_eq!(used_up.limit, Some(limit.into()));
    assert!(used_up.message.ends_with("resets at 2100-01-01T00:00:00Z."));
}

#[test]
fn a_certain_code_yields_only_where_a_retry_would_be_wrong() {
    for (certain, text, expected) in [
        (Code::Transport, "reason: content_filter", Code::Provider),
        (Code::Transport, "Rate limit reached", Code::RateLimit),
        (Code::RateLimit, "Try again in 1 month", Code::Quota),
        (Code::Transport, "403 Forbidden", Code::Transport),
        (Code::Provider, "This connection is barred", Code::Provider),
        (
            Code::ContextWindowExceeded,
            "Request too large",
            Code::RequestTooLarge,
        ),
    ] {
        let code = failure(Report::certain(certain, text)).code;
        assert_eq!(code, expected, "{text}");
    }
}

#[test]
fn the_fallback_comes_after_the_text_and_the_hidden_body() {
    let with_body = |body: &str| {
        failure(Report {
            fallback: Some(Code::Server),
            body: body.into(),
            ..Report::new("It failed")
        })
    };
    assert_eq!(with_body("").code, Code::Server);
    let used_up = with_body("insufficient_quota");
    assert_eq!(used_up.code, Code::Quota);
    assert!(!used_up.message.contains("insufficient"));
}

#[test]
fn an_invalid_request_is_told_from_other_refusals() {
    for (status, text, expected) in [
        (Some(400), "words that nobody has seen", true),
        (Some(404), "Item with id 'rs_1' not found", true),
        (None, r#"{"error":{"type":"invalid_request_error"}}"#, true),
        (None, "Corrupted thought signature", true),
        (
            Some(400),
            "Output blocked by content filtering policy",
            false,
        ),
        (Some(400), "prompt is too long", false),
        (Some(400), "temperature: range is 0..1", false),
        (Some(403), "Not available in your region", false),
        (Some(404), "invalid_request_error: no such model", false),
        (None, "something new", false),
    ] {
        let is_invalid = failure(said(status, text)).is_invalid_request;
        assert_eq!(is_invalid, expected, "{text}");
    }
    let barred = Report {
        status: Some(400),
        ..Report::certain(Code::Provider, "No")
    };
    assert!(!failure(barred).is_invalid_request);
}

#[test]
fn a_message_names_cause_and_remedy() {
    let report = said(Some(401), r#"{"error":{"message":"No."}}"#);
    assert_eq!(failure(report).message, "X: No. Run `x login`.");
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn dsh_never_gives_up_on_a_rate_limit_for_its_delay(
        text in r#"(try again in |rate limit |usage limit |[0-9]{1,22}|\.|[smhdy] ?|é|\{"error":|"|\}){0,12}"#,
        status in prop::option::of(0..700u64),
    ) {
        let failure = failure(said(status, &text));
        let delay = Duration::from_millis(failure.provider_retry_after_ms.unwrap_or_default());
        prop_assert!(failure.code != Code::RateLimit || delay <= Failure::MAX_RETRY_DELAY);
    }
}
