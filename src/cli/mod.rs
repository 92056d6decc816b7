//! The commands, one file each. Audit lines and results go to standard output, and all else to
//! standard error.

mod check;
mod completions;
mod explain;
mod init;
mod key;
mod once;
mod pin;
mod probe;
mod remote;
mod run;
mod schema;

use std::path::PathBuf;
use std::process::ExitCode;

use anstyle::{AnsiColor, Style};
use clap::{Args, Parser, Subcommand};

use crate::config::{Config, ConfigError};

const GOOD: Style = AnsiColor::Green.on_default().bold();
const DOUBTFUL: Style = AnsiColor::Yellow.on_default().bold();
const BAD: Style = AnsiColor::Red.on_default().bold();

/// A reverse proxy that speaks MCP. It decides which calls reach your servers.
#[derive(Parser)]
#[command(name = "mcpgate", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Init(init::Init),
    Run(run::Run),
    Check(check::Check),
    Explain(explain::Explain),
    Pin(pin::Pin),
    Probe(probe::Probe),
    Key(key::Key),
    Once(once::Once),
    Schema(schema::Schema),
    Completions(completions::Completions),
}

#[derive(Args)]
struct ConfigFile {
    /// The config file
    #[arg(long = "config", short = 'c', value_name = "FILE", default_value = "mcpgate.toml")]
    path: PathBuf,
}

/// An error ends the command with exit code 1.
type Outcome = Result<ExitCode, Box<dyn std::error::Error>>;

pub fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Init(command) => command.run(),
        Command::Run(command) => command.run(),
        Command::Check(command) => command.run(),
        Command::Explain(command) => command.run(),
        Command::Pin(command) => command.run(),
        Command::Probe(command) => command.run(),
        Command::Key(command) => command.run(),
        Command::Once(command) => command.run(),
        Command::Schema(command) => command.run(),
        Command::Completions(command) => command.run(),
    };
    outcome.unwrap_or_else(|error| {
        error.to_string().lines().for_each(|line| anstream::eprintln!("{BAD}error{BAD:#}: {line}"));
        ExitCode::FAILURE
    })
}

/// Runs a command's work on this thread.
fn block_on<T>(work: impl Future<Output = T>) -> std::io::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    // A DNS look-up that timed out may still be running.
    runtime.shutdown_background();
    Ok(outcome)
}

fn warn(message: impl std::fmt::Display) {
    anstream::eprintln!("{DOUBTFUL}warning{DOUBTFUL:#}: {message}");
}

impl ConfigFile {
    fn load(&self) -> Result<Config, ConfigError> {
        Config::load(&self.path)
    }
}
