#include <future>

#include <swaflow/model/faces/detector.hpp>
#include <swaflow/model/files/checkpoint.hpp>
#include <swaflow/model/training/session.hpp>
#include <swaflow/tests/model/gpu/cuda.hpp>
#include <swaflow/tests/model/gpu/fake_gpu.hpp>

namespace swaflow::test {
namespace {

using fake_gpu::trace;
using fake_gpu::Trace;

class FakeGpu : public testing::Test {
 protected:
  FakeGpu() { tune_libtorch(); }
  ~FakeGpu() override { fake_gpu::set_memory(fake_gpu::default_memory); }

  static Trace steps_of(Trainer& trainer, const std::vector<int>& sizes) {
    return trace([&] {
      for (const int size : sizes) take_step(trainer, size, 32, int(trainer.steps()));
    });
  }
};

TEST_F(FakeGpu, ABestStepIsFewOperatorsThatNeitherSyncNorDependOnTheStep) {
  Trainer trainer(small(), best, eager(gpu()));
  const Trace first = trace([&] { take_step(trainer, 4, 64, 0); });
  const Trace second = trace([&] { take_step(trainer, 4, 64, 1); });
  RecordProperty("operators", int(second.operators.size()));
  EXPECT_THAT(second.operators.size(), testing::AllOf(testing::Gt(300), testing::Le(550)));
  EXPECT_EQ(first.host_syncs + second.host_syncs, 0);
  EXPECT_EQ(first.operators, second.operators);

  const Trace reading = trace([&] { trainer.take_totals(); });
  EXPECT_LE(reading.operators.size(), 10);
  EXPECT_EQ(reading.host_syncs, 1);
}

TEST_F(FakeGpu, EachBatchSizeIsCapturedOnceAndThenOnlyReplayed) {
  Trainer trainer(tiny_convnet(), best, gpu());
  EXPECT_EQ(steps_of(trainer, {6, 5, 6, 5, 6, 5, 6, 5}).captures, 2);
  const Trace later = steps_of(trainer, {6, 5, 5, 6});
  EXPECT_EQ(later.captures + later.host_syncs, 0);
  EXPECT_EQ(later.replays, 4);
  EXPECT_THAT(later.operators, testing::Each(testing::StartsWith("aten::copy_")));
}

TEST_F(FakeGpu, GraphsGiveWayOnlyWhenOtherWorkMightNotFitBesideThem) {
  for (const bool is_short : {false, true}) {
    fake_gpu::set_memory((is_short ? 3 : 5) * fake_gpu::graph_bytes / 2);
    Trainer trainer(tiny_convnet(), best, gpu());
    steps_of(trainer, {6, 6, 6, 6, 5});
    EXPECT_EQ(fake_gpu::live_graphs(), is_short ? 0 : 1);
    EXPECT_EQ(steps_of(trainer, {6, 6}).replays, 2);
    trainer.score(Batch(2, 3, 32).pictures);
    EXPECT_EQ(fake_gpu::live_graphs(), is_short ? 0 : 1);
  }
}

TEST_F(FakeGpu, InferenceSyncsOnceABatchAndNearbySizesShareAGraph) {
  const TempDir folder;
  Trainer(tiny_convnet(), best, cpu()).save_model(folder / "m", tiny_convnet(), false);
  const auto classifier = load_classifier(folder / "m", gpu());
  const Trace all = trace([&] {
    for (int count = 1; count <= 16; ++count) classifier->score(Batch(count, 3, 32).pictures, true);
  });
  EXPECT_EQ(all.host_syncs, 16);
  EXPECT_EQ(all.captures, 2);
  EXPECT_EQ(all.replays, 10);
  EXPECT_EQ(trace([&] { classifier->score(Batch(520, 3, 32).pictures, false); }).host_syncs, 1);
}

TEST_F(FakeGpu, SwaNetsInferenceSyncsOnceAndCropsOnce) {
  Trainer trainer(small(), best, gpu());
  const Batch batch(2, 3, 64);
  trainer.score(batch.pictures);
  const Trace again = trace([&] { trainer.score(batch.pictures); });
  RecordProperty("operators", int(again.operators.size()));
  EXPECT_EQ(again.host_syncs, 1);
  // Eight images, once padded, of four windows each.
  EXPECT_THAT(again.operators, testing::Contains(testing::HasSubstr("[8, 2, 2, 3, 3, 256]")).Times(1));
}

TEST_F(FakeGpu, TheDetectorSyncsOnceAScanAndKeepsCloseUpsOnTheCpu) {
  faces::DetectorFile file = faces::find_detector("yunet");
  file.use_device(gpu());
  const auto detector = file.load();
  const auto scan = [&](int side) { return trace([&] { detector->scan(cv::Mat::zeros(side, side, CV_8U), 0.5F); }); };
  EXPECT_EQ(scan(256).host_syncs, 1);
  EXPECT_THAT(scan(128).operators, testing::IsEmpty());
}

/// It holds up the thread that has written an epoch's checkpoint.
struct SlowListener : SessionListener {
  void on_history(const RunState& state) override {
    if (state.epoch == 1) was_released = released.get_future().wait_for(std::chrono::minutes(1));
  }

  std::promise<void> released;
  std::future_status was_released = std::future_status::deferred;
};

TEST_F(FakeGpu, TrainingGoesOnWhileAnEpochsFilesAreWritten) {
  const TempDir folder;
  ProcessGroup group({}, std::chrono::seconds(1));
  SlowListener listener;
  TrainingSession session({.out = folder.path(), .trainer = best, .schedule = {.epochs = 2}}, group, listener);
  session.start(tiny_convnet(), gpu());
  const Batch batch(4, 3, 32);
  session.train({batch.pictures, batch.targets});
  session.end_pass();
  session.train({batch.pictures, batch.targets});
  listener.released.set_value();
  session.end_pass();
  session.finish();
  EXPECT_EQ(listener.was_released, std::future_status::ready);
  EXPECT_EQ(RunState::schema().parse(read_checkpoint_progress(folder / "checkpoint.safetensors")).epoch, 2);
}

}  // namespace
}  // namespace swaflow::test
