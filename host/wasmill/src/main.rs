//! The `wasmill` command: it wires the runtime to Kafka, RocksDB, wasmtime and the terminal.

mod allocator;
mod cli;
mod clock;
mod commands;
mod exit;
mod host_file;
mod lab;
mod logging;
mod plugin_build;
mod project;
mod run;
mod sandbox;
mod savepoints;
mod schemas;
mod services;
mod state_dir;

use clap::Parser;
use cli::{Cli, Command};

fn main() {
    let cli = Cli::parse();
    let is_service = matches!(&cli.command, Command::Run(run) if !run.reads_files());
    logging::start(cli.verbose, cli.log_format, is_service);
    let outcome = match cli.command {
        Command::Run(arguments) => run::run(&arguments),
        Command::Check(arguments) => commands::check::run(&arguments),
        Command::New(arguments) => commands::new::run(&arguments),
        Command::Bench(arguments) => commands::bench::run(&arguments),
        Command::Inspect(arguments) => commands::inspect::run(&arguments),
        Command::Schema => commands::schema(),
        Command::Completions { shell } => commands::completions(shell),
        Command::Build(arguments) => commands::build::run(&arguments),
        Command::Deploy(arguments) => commands::deploy::run(&arguments),
        Command::Apply(arguments) => commands::apply::run(&arguments),
        Command::Promote(arguments) => commands::deploy::promote(&arguments),
        Command::Discard(arguments) => commands::deploy::discard(&arguments),
        Command::Rollback(arguments) => commands::deploy::roll_back(&arguments),
        Command::History(arguments) => commands::history::run(&arguments),
        Command::Skip(arguments) => commands::incident::skip(&arguments),
        Command::Incident(arguments) => commands::incident::save(&arguments),
        Command::Test(arguments) => commands::test::run(&arguments),
        Command::Query(arguments) => commands::query::run(&arguments),
        Command::Erase(arguments) => commands::erase::run(&arguments),
        Command::Status(arguments) => commands::status::run(&arguments),
        Command::Import(arguments) => commands::import::run(&arguments),
        Command::DeadLetters(arguments) => commands::dead_letters::run(&arguments),
        Command::Savepoint(arguments) => commands::savepoint::run(&arguments),
        Command::Rewind(arguments) => commands::rewind::run(&arguments),
        Command::Reset(arguments) => commands::reset::run(&arguments),
        Command::Lab(arguments) => lab::run(&arguments),
    };
    exit::leave(outcome)
}
