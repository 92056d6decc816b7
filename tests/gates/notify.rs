//! What a webhook is told.

use serde_json::json;

use super::kit::{AT_ONCE, approval, approving, pending_id, refund};
use crate::support::{Answer, Mock, Setup};

#[tokio::test]
async fn a_webhook_hears_once_of_each_call_and_the_callers_text_stays_text() {
    let slack = Mock::new(|_| Answer::body("text/plain", "ok"));
    let keys = format!("{AT_ONCE}\nnotify = {{ env = 'WEBHOOK' }}");
    let tables = "[store]\npath = 'db'\n[upstream.shop.redact]\npatterns.pin = '^[0-9]{4}$'";
    let without_secret = Setup::new(approving(&Mock::good(), &keys) + tables);
    let setup = without_secret.clone().env("WEBHOOK", &(slack.url() + "/T0KEN"));
    let gateway = setup.start().await;

    let note = "```\n<!channel> <https://a.test|fine> &amp;";
    let call = refund(1).arguments(json!({"note": note, "pin": "4711", "n": [4711, 47]}));
    let id = pending_id(&gateway.send(call.clone()).await);
    let told = slack.nth(0).await;
    assert_eq!(
        (&*told.path, told.header("content-type")),
        ("/mcp/T0KEN", Some("application/json"))
    );
    let text = told.json["text"].as_str().unwrap();
    let quoted = r#""\u0060\u0060\u0060\n&lt;!channel&gt; &lt;https://a.test|fine&gt; &amp;amp;""#;
    assert!(
        text.contains(quoted) && text.contains(&id) && text.matches("```").count() == 2,
        "{text}"
    );
    assert!(text.contains(r#""pin": "[redacted:pin]""#), "{text}");
    assert!(text.contains("\"[redacted:pin]\",\n    47\n"), "{text}");
    assert!(approval(&without_secret, &["show", &id]).await.contains(r#""pin": "4711""#));

    pending_id(&gateway.send(call).await);
    pending_id(&gateway.send(refund(1).arguments(json!({"note": "long ".repeat(900)}))).await);
    let text = slack.nth(1).await.json["text"].to_string();
    assert!(text.contains("too long to show") && !text.contains("long long"), "{text}");

    slack.on("POST", |_| Answer::empty(403));
    pending_id(&gateway.send(refund(2)).await);
    assert!(gateway.warning("`notify` failed").await.contains("403"));
    assert!(!gateway.process.stderr.text().contains("T0KEN"));
}

#[tokio::test]
async fn a_webhook_that_hangs_up_on_a_message_is_not_sent_it_again() {
    let slack = Mock::new(|_| Answer::empty(403));
    let keys = format!("{AT_ONCE}\nnotify = '{}'", slack.url());
    let config = approving(&Mock::good(), &keys) + "[store]\npath = 'db'";
    let mut gateway = Setup::new(config).start().await;
    pending_id(&gateway.send(refund(1)).await);
    // By now it has read the answer, and could keep the connection.
    gateway.warning("`notify` failed").await;

    slack.on("POST", |_| Answer::close());
    pending_id(&gateway.send(refund(2)).await);
    gateway.stop().await;
    assert_eq!(slack.received().len(), 2);
}

#[tokio::test]
async fn a_webhook_is_reached_through_its_proxy() {
    let (slack, proxy) = (Mock::good(), Mock::new(|_| Answer::body("text/plain", "ok")));
    let keys = format!("{AT_ONCE}\nnotify = '{}'\nproxy = {{ env = 'EGRESS' }}", slack.url());
    let setup = Setup::new(approving(&Mock::good(), &keys) + "[store]\npath = 'db'");
    let gateway = setup.env("EGRESS", &format!("http://me:s3cret@{}", proxy.addr())).start().await;
    let id = pending_id(&gateway.send(refund(1)).await);
    let told = proxy.nth(0).await;
    assert_eq!(told.path, slack.url());
    assert_eq!(told.header("proxy-authorization"), Some("Basic bWU6czNjcmV0"));
    assert!(told.text.contains(&id), "{}", told.text);
    slack.assert_untouched();
}
