//! What can go wrong between the gateway and Redis, or inside Redis.

use super::kit::{
    BY_ID, Redis, Tap, after, block, hang_up, is_replay, order, record_in, shop, stalling,
};
use crate::support::{Gateway, Mock, Seen, eventually};

/// Only a claim has this in it.
const CLAIM: &str = r#""state":"running""#;

async fn gateway(store: std::net::SocketAddr, upstream: &Mock) -> Gateway {
    Gateway::start(Redis::table(store) + &shop(&upstream.url(), "") + &block("once", BY_ID)).await
}

#[tokio::test]
async fn a_claim_whose_reply_is_lost_is_taken_back() {
    let (redis, upstream) = (Redis::start().await, Mock::good());
    let tap = Tap::losing_replies(redis.addr(), CLAIM).await;
    let gateway = gateway(tap.addr, &upstream).await;
    assert_eq!(gateway.send(order("a")).await.verdict(), "503 unavailable");
    tap.delivered().await;
    upstream.assert_untouched();
    tap.release();
    assert!(!is_replay(&gateway.send(order("a")).await));
}

#[tokio::test]
async fn a_claim_that_arrives_after_it_was_taken_back_blocks_nothing() {
    let (redis, upstream) = (Redis::start().await, Mock::good());
    let tap = Tap::delaying(redis.addr(), CLAIM).await;
    let gateway = gateway(tap.addr, &upstream).await;
    assert_eq!(gateway.send(order("a")).await.verdict(), "503 unavailable");
    eventually("the claim to be taken back", async || !redis.keys("*:void:*").await.is_empty())
        .await;
    tap.release();
    tap.delivered().await;
    assert!(!is_replay(&gateway.send(order("a")).await));
}

#[tokio::test]
async fn a_result_is_recorded_even_if_redis_forgot_the_claim() {
    let (redis, upstream) = (Redis::start().await, stalling());
    let gateway = gateway(redis.addr(), &upstream).await;
    hang_up(&gateway, order("a"), &upstream).await;
    redis.ask::<()>(&["FLUSHALL"]).await;
    upstream.answer(Seen::good).await;
    record_in(&gateway.setup, "done").await;
    assert!(is_replay(&gateway.send(order("a")).await));
}

#[tokio::test]
async fn a_full_redis_refuses_new_calls_and_still_replays() {
    let (redis, upstream) = (Redis::start().await, Mock::good());
    let mut gateway = gateway(redis.addr(), &upstream).await;
    gateway.send(order("a")).await.result();
    redis.ask::<()>(&["CONFIG", "SET", "maxmemory", "1"]).await;
    assert_eq!(gateway.send(order("b")).await.verdict(), "503 unavailable");
    assert!(is_replay(&gateway.send(order("a")).await));
    redis.ask::<()>(&["CONFIG", "SET", "maxmemory", "0"]).await;
    assert!(!is_replay(&gateway.send(order("b")).await));
    gateway.stop().await;
    assert!(redis.keys("*:void:*").await.is_empty(), "a refused claim needs no taking back");
}

#[tokio::test]
async fn a_gateway_starts_without_its_redis_and_works_when_that_is_up() {
    let (mut redis, upstream) = (Redis::start().await, Mock::good());
    redis.crash().await;
    let gateway = gateway(redis.addr(), &upstream).await;
    assert_eq!(gateway.send(order("a")).await.verdict(), "503 unavailable");
    redis.restart().await;
    assert!(!is_replay(&after(&["503 unavailable"], &gateway, order("a")).await));
}

#[tokio::test]
async fn start_up_warns_where_eviction_is_on() {
    let upstream = Mock::good();
    let safe = Redis::start().await;
    let log = gateway(safe.addr(), &upstream).await.process.stderr.text();
    assert!(!log.contains("evict"), "{log}");
    let evicting = Redis::with(&["--maxmemory-policy", "volatile-lru"], None).await;
    gateway(evicting.addr(), &upstream).await.warning("volatile-lru").await;
}
