//! `by = "operator"`, and `mcpgate approval`.

use futures_util::future::join_all;
use serde_json::json;

use super::kit::{AT_ONCE, approval, approving, limit, pending_id, refund, waiting_id};
use crate::eras::rig::{Session, ask, retry, text};
use crate::eras::servers::ModernServer;
use crate::stores::kit::{Backing, two_callers};
use crate::stores::on_both_stores;
use crate::support::{Gateway, Mock, Request, Setup, Signal, eventually};

const WAITING: &str = "by = 'operator'\nwait = '5m'";

on_both_stores!(
    an_operator_grants_one_waiting_call_and_refuses_another,
    a_grant_is_for_one_equal_retry_of_that_caller_at_any_gateway,
    approvals_are_capped_for_each_caller,
    approvals_expire,
);

async fn an_operator_grants_one_waiting_call_and_refuses_another(store: Backing) {
    let upstream = Mock::good();
    let gateway = Gateway::start(approving(&upstream, WAITING) + &store.table()).await;
    let settle = async |verb| {
        let id = waiting_id(&gateway.setup).await;
        assert!(
            approval(&gateway.setup, &["show", &id]).await.contains("\n  \"order\": \"A1\",\n")
        );
        approval(&gateway.setup, &[verb, &id, "--by", "eve"]).await;
        id
    };
    let (ran, id) = tokio::join!(gateway.send(refund(1)), settle("grant"));
    assert_eq!(text(&ran), "done");
    let line = gateway.audit(&ran).await;
    let fields = [&line["decision"], &line["approval"], &line["settled_by"]];
    assert_eq!(fields, ["allowed", &id, "operator:eve"]);
    assert!(line["reason"].is_null(), "{line}");

    let legacy = Request::legacy_call("refund").arguments(json!({"order": "A1", "amount": 2}));
    let (refused, id) = tokio::join!(gateway.send(legacy), settle("refuse"));
    assert_eq!(refused.verdict(), "200 approval_refused");
    assert_eq!(gateway.audit(&refused).await["settled_by"], "operator:eve");
    assert_eq!(gateway.send(refund(2)).await.verdict(), "403 approval_refused");
    assert_eq!(upstream.count("tools/call"), 1);

    assert!(approval(&gateway.setup, &["list", "--all"]).await.contains(&format!("{id}  refused")));
    for (id, problem) in [(&*id, "already refused"), ("0123", "no approval 0123")] {
        let ran = gateway.setup.run(&["approval", "grant", id]).await;
        assert!(ran.code == 1 && ran.stderr.contains(problem), "{ran:?}");
    }
}

async fn a_grant_is_for_one_equal_retry_of_that_caller_at_any_gateway(store: Backing) {
    let upstream = Mock::good();
    let setup = Setup::new(approving(&upstream, AT_ONCE) + &store.table() + &two_callers());
    let gateways = [setup.start().await, setup.start().await];
    let send = |nth: usize, who, amount| gateways[nth % 2].send(refund(amount).bearer(who));
    let id = pending_id(&send(0, "ann", 1).await);
    assert_eq!(pending_id(&send(1, "ann", 1).await), id);
    approval(&setup, &["grant", &id]).await;
    assert_ne!(pending_id(&send(0, "ann", 2).await), id);
    assert_ne!(pending_id(&send(0, "bob", 1).await), id);
    upstream.assert_untouched();

    let replies = join_all((0..8).map(|nth| send(nth, "ann", 1))).await;
    assert_eq!(replies.iter().filter(|it| it.verdict() == "409 approval_pending").count(), 7);
    approval(&setup, &["grant", &id]).await;
    approval(&setup, &["refuse", &id]).await;
    assert_eq!(send(0, "ann", 1).await.verdict(), "403 approval_refused");
    assert_eq!(upstream.count("tools/call"), 1);
}

async fn approvals_are_capped_for_each_caller(store: Backing) {
    let config = approving(&Mock::good(), AT_ONCE) + &store.table() + &two_callers();
    let gateway = Gateway::start(config).await;
    let replies = join_all((0..70).map(|amount| gateway.send(refund(amount).bearer("ann")))).await;
    assert_eq!(replies.iter().filter(|it| it.verdict() == "429 rate_limited").count(), 6);
    pending_id(&gateway.send(refund(1).bearer("bob")).await);
    assert_eq!(approval(&gateway.setup, &["list"]).await.lines().count(), 1 + 64 + 1);
}

async fn approvals_expire(store: Backing) {
    let keys = format!("{AT_ONCE}\nkeep = '200ms'");
    let gateway = Gateway::start(approving(&Mock::good(), &keys) + &store.table()).await;
    let id = pending_id(&gateway.send(refund(1)).await);
    let setup = &gateway.setup;
    eventually("the expiry", async || !approval(setup, &["list"]).await.contains(&id)).await;
    assert_eq!(setup.run(&["approval", "grant", &id]).await.code, 1);
    // The list that first missed it may have swept Redis's index just before it expired.
    approval(setup, &["list"]).await;
    assert!(store.is_empty().await);
}

#[tokio::test]
async fn a_call_is_charged_once_for_its_retries_and_its_servers_questions() {
    let (store, server) = (Backing::sqlite(), ModernServer::start());
    let config = approving(&server.mock, AT_ONCE) + &limit("rate = '1/hour'") + &store.table();
    let gateway = Gateway::start(config).await;
    pending_id(&gateway.send(ask("lunch")).await);
    let id = pending_id(&gateway.send(ask("lunch")).await);
    assert_eq!(gateway.send(ask("dinner")).await.verdict(), "429 rate_limited");
    approval(&gateway.setup, &["grant", &id]).await;
    let asked = gateway.send(ask("lunch")).await;
    let ran = gateway.send(retry(ask("lunch"), &asked, "Ada")).await;
    assert_eq!(text(&ran), "lunch: Ada");
    assert_eq!(gateway.audit(&ran).await["approval"], id);
}

#[tokio::test]
async fn a_wait_ends_unsent_on_a_cancellation_a_new_policy_or_a_shutdown() {
    let (store, upstream) = (Backing::sqlite(), Mock::with_session("one"));
    let config = approving(&upstream, WAITING) + &store.table();
    let gateway = Gateway::start(&config).await;
    let session = Session::open(&gateway).await;
    let call = gateway.send(session.call("refund", json!({})));
    let cancel = session.notify("notifications/cancelled", json!({"requestId": 1}));
    let cancelling = eventually("no end but the call's", async || {
        gateway.send(cancel.clone()).await.status != 202
    });
    let cancelled = tokio::select! { reply = call => reply, () = cancelling => panic!("refused") };
    assert_eq!(cancelled.verdict(), "200 approval_pending");
    approval(&gateway.setup, &["refuse", &waiting_id(&gateway.setup).await]).await;

    let (denied, _) = tokio::join!(gateway.send(refund(1)), async {
        let id = waiting_id(&gateway.setup).await;
        gateway.reload(config.clone() + "[[upstream.shop.deny]]\ntools = ['refund']").await;
        approval(&gateway.setup, &["grant", &id]).await
    });
    assert_eq!(denied.verdict(), "403 denied");

    let (stopped, id) = tokio::join!(gateway.send(ask("lunch")), async {
        let id = waiting_id(&gateway.setup).await;
        gateway.process.signal(Signal::TERM);
        id
    });
    assert_eq!(pending_id(&stopped), id);
    assert_eq!(upstream.count("tools/call"), 0);
}
