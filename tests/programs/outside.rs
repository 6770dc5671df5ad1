//! The program of a crate that has Weft as a git dependency.

#![forbid(unsafe_code)]

use std::time::Duration;

#[derive(Clone, Copy, weft::Plain)]
#[repr(C)]
struct Report {
    timed_out: u32,
}

fn main() {
    weft::run(|weft| {
        let (world, tasks) = (weft.world(), weft.world().to_async());
        let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let silence = tokio.block_on(async {
            tokio::time::timeout(Duration::from_secs(3), tasks.receive::<u8>(weft::Any, 0)).await
        });
        if let Some(reports) = world.gather(0, &[Report { timed_out: silence.is_err().into() }])? {
            println!("{} ranks timed out", reports.iter().map(|it| it.timed_out).sum::<u32>());
        }
        Ok(())
    });
}
