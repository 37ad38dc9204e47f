//! Runs commands in sandboxes. It works out what they all see from the config (files, programs and
//! variables, each an allowlist), keeps their workers warm, and joins them to the fakes.
//!
//! Everything above runs commands through an [`Executor`].

mod cache_layer;
mod command;
mod compiler;
mod config;
mod covers;
mod environment;
mod executor;
mod fakes;
mod includes;
mod inputs;
mod level;
mod libraries;
mod output;
mod passthrough;
mod pool;
pub mod programs;
mod seeds;
mod service;
mod tools;
#[cfg(debug_assertions)]
mod unguard;
mod with_services;
mod zones;

pub use cache_layer::CacheLayer;
pub use command::{Command, Execution, Printed, RunSettings, Stdio, in_tree};
pub use compiler::find_compiler;
pub use config::SandboxConfig;
pub use environment::Environment;
pub use executor::{Direct, Executor, ExecutorFactory};
pub use inputs::SandboxInputs;
pub use level::refused_for_an_image;
pub use output::{ClippedOutput, Lines};
pub use passthrough::RealPrograms;
pub use pool::{AfterALeak, Worker, WorkerPool};
pub use service::{SERVICES_FLAG, Service, serve_services};
pub use tools::show_program;
