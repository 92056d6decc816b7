//! Either store, behind the few things that tests do to one.

use rusqlite::Connection;
use tempfile::TempDir;

use super::{ADMIN, Redis, block, shop};
use crate::support::{Mock, Setup, Signal};

pub enum Backing {
    Sqlite { dir: TempDir, lock: Option<Connection> },
    Redis(Box<Redis>),
}

impl Backing {
    pub fn sqlite() -> Self {
        let dir = TempDir::new().unwrap();
        Self::Sqlite { dir, lock: None }
    }

    pub async fn redis() -> Self {
        Self::Redis(Box::new(Redis::start().await))
    }

    pub fn table(&self) -> String {
        match self {
            Self::Sqlite { dir, .. } => format!("[store]\npath = {:?}\n", dir.path().join("db")),
            Self::Redis(redis) => Redis::table(redis.addr()),
        }
    }

    /// A config that guards `order` with a `once` block of these `keys`.
    pub fn config(&self, upstream: &Mock, keys: &str) -> String {
        let seal = "seal_keys = ['the same on every gateway in a test']\n";
        let (shop, once) = (shop(&upstream.url(), ""), block("once", keys));
        [seal, ADMIN, &self.table(), &shop, &once].concat()
    }

    pub fn guarding(&self, upstream: &Mock, keys: &str) -> Setup {
        Setup::new(self.config(upstream, keys))
    }

    /// Makes the store stop answering.
    pub async fn freeze(&mut self) {
        match self {
            Self::Sqlite { dir, lock } if lock.is_none() => {
                *lock = Some(sql(dir, "BEGIN IMMEDIATE").await);
            }
            Self::Sqlite { .. } => {}
            Self::Redis(redis) => redis.process.signal(Signal::STOP),
        }
    }

    pub fn thaw(&mut self) {
        match self {
            Self::Sqlite { lock, .. } => *lock = None,
            Self::Redis(redis) => redis.process.signal(Signal::CONT),
        }
    }

    /// A file cannot be killed, so it is locked.
    pub async fn crash(&mut self) {
        match self {
            Self::Sqlite { .. } => self.freeze().await,
            Self::Redis(redis) => redis.crash().await,
        }
    }

    pub async fn restart(&mut self) {
        match self {
            Self::Sqlite { .. } => self.thaw(),
            Self::Redis(redis) => redis.restart().await,
        }
    }

    /// Whether nothing at all is left of any record or entry.
    pub async fn is_empty(&self) -> bool {
        match self {
            Self::Sqlite { dir, .. } => {
                let db = sql(dir, "").await;
                let has_rows = |table| {
                    db.table_exists(None, table).unwrap()
                        && db
                            .prepare(&format!("SELECT 1 FROM {table}"))
                            .unwrap()
                            .exists([])
                            .unwrap()
                };
                !["once", "entries"].into_iter().any(has_rows)
            }
            Self::Redis(redis) => redis.keys("*").await.is_empty(),
        }
    }

    /// Runs SQL, or Redis commands of one line each with tabs between their words.
    pub async fn load(&self, sqlite: &str, commands: &str) {
        match self {
            Self::Sqlite { dir, .. } => drop(sql(dir, sqlite).await),
            Self::Redis(redis) => {
                for line in commands.lines() {
                    redis.ask::<()>(&line.split('\t').collect::<Vec<_>>()).await;
                }
            }
        }
    }
}

async fn sql(dir: &TempDir, statements: &str) -> Connection {
    let (db, statements) = (Connection::open(dir.path().join("db")), statements.to_owned());
    let run = move || db.and_then(|db| db.execute_batch(&statements).map(|()| db));
    tokio::task::spawn_blocking(run).await.unwrap().unwrap()
}
