//! Every feature in one job, where each meets what the others have left behind.

use crate::*;

#[test]
fn every_feature_works_beside_the_others() {
    let steps: [fn(&Weft) -> Outcome; 10] = [
        messages::structs_and_values,
        messages::a_scope_with_loose_handles,
        active::every_length_is_handed_over_whole,
        active::long_messages_are_sorted,
        one_sided::signals_follow_their_data,
        one_sided::the_target_computes,
        one_sided::a_key_is_revoked,
        one_sided::a_stream_of_puts_is_revoked,
        completion::every_operation_is_queued,
        completion::waiters_meet_an_error,
    ];
    for job in jobs(2) {
        job.limit(5 * LONG).run(|weft| {
            for step in steps {
                step(weft)?;
                weft.world().barrier()?;
            }
            let world = weft.world().to_async();
            tasks::one_thread().block_on(async {
                tasks::tasks_sleep(world.clone()).await?;
                tasks::receives_are_dropped(world.clone()).await?;
                tasks::collectives(world).await
            })
        });
    }
}
