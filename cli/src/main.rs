//! The `depute` command.

fn main() -> std::process::ExitCode {
    depute_cli::main(std::env::args_os()).into()
}
