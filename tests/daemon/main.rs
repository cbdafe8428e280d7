//! The real binary against fake CLIs.

cfg_select! {
    target_os = "linux" => {
        mod chaos;
        mod client;
        mod conversation;
        mod faults;
        mod hung;
        #[path = "../fakes/lenient.rs"]
        mod lenient;
        mod sessions;
        #[path = "../fakes/view.rs"]
        mod view;
        mod wire;
    }
    _ => {
        #[test]
        #[ignore = "these tests read /proc to see what is left running, so they need Linux"]
        fn the_daemon_against_fake_clis() {
            panic!("run this on Linux");
        }
    }
}
