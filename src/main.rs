use std::process::ExitCode;

fn main() -> ExitCode {
    #[cfg(unix)]
    {
        use dsh_llmd::process::supervisor;
        let mut args = std::env::args_os().skip(1);
        if let Some(program) = args
            .next()
            .filter(|flag| flag == supervisor::FLAG)
            .and_then(|_| args.next())
        {
            supervisor::run(program, args);
        }
    }
    dsh_llmd::commands::main()
}
