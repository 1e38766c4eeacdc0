#include <swaflow/model/files/checkpoint.hpp>
#include <swaflow/tests/model/training.hpp>

namespace swaflow::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

const TrainerOptions scratch{.seed = 3, .backbone = "none"};

std::vector<float> values(const fs::path& model, const char* name) {
  return read_model(model).tensors.at(name).values<float>();
}

TEST(SwaNet, HasThePapersSize) {
  const ModelInfo info{.classes = {"1", "2", "3", "4", "5", "6", "7", "8"}};
  EXPECT_EQ(Trainer(info, scratch, cpu()).parameter_count(), 14'426'043);
}

TEST(SwaNet, CompletesAndChecksItsSettings) {
  const auto window = [](int size) {
    const Settings settings = complete_network_settings({.input = {size}});
    return cat(to_string(settings.at("window.scale")), " by ", to_string(settings.at("window.stride")));
  };
  EXPECT_EQ(window(224), "7 by 2");
  EXPECT_EQ(window(128), "5 by 1");
  const auto complaint = [](const ModelInfo& info) {
    return message_of<UsageError>([&] { return complete_network_settings(info); });
  };
  EXPECT_THAT(complaint({.input = {100}}), HasSubstr("multiple of 32"));
  EXPECT_THAT(complaint({.architecture = "swannet"}), HasSubstr("Did you mean 'swanet'"));
  EXPECT_THAT(complaint(small({{"alpah", to_setting(1)}})), HasSubstr("Did you mean 'alpha'"));
  EXPECT_THAT(complaint(small({{"window.scale", to_setting(5)}})), HasSubstr("the map is 4 wide"));
  EXPECT_THAT(complaint(small({{"modules", to_setting("lfe")}})), HasSubstr("Add swc"));
}

TEST(DeviceConfig, RefusesWhatCannotBeHad) {
  EXPECT_THAT(message_of<UsageError>([] { return choose_device("gpu", "auto", 1); }), HasSubstr("'gpu'"));
  EXPECT_THAT(message_of<UsageError>([] { return choose_device("cpu", "fp8", 1); }), HasSubstr("'fp8'"));
  EXPECT_THAT(message_of([] { return choose_device("cuda:99", "auto", 1); }), HasSubstr("cannot use cuda:99"));
  EXPECT_THAT(cpu("fp32", 2).description, AllOf(HasSubstr("CPU"), HasSubstr("fp32, 2 threads")));
}

TEST(Trainer, LearnsAndItsModelScoresAlikeOnEveryPath) {
  const TempDir folder;
  Trainer trainer(small(), scratch, cpu());
  for (int seed = 0; seed < 25; ++seed) train(trainer, Batch(6, 3, 64, seed), 1);
  const Batch unseen(7, 3, 64, 99);
  const Scores scores = trainer.score(unseen.pictures);
  for (int i = 0; i < 7; ++i) EXPECT_EQ(std::ranges::max_element(scores.logits[i]) - scores.logits[i].begin(), i % 3);

  const auto loaded = [&](const DeviceConfig& compute) {
    return load_classifier(folder / "m", compute)->score(unseen.pictures, true);
  };
  trainer.save_model(folder / "m", small(), false);
  const Scores exact = loaded(plain(cpu("fp32")));
  EXPECT_EQ(loaded(cpu()).logits, scores.logits);
  EXPECT_LT(largest_gap(loaded(cpu("fp32")), exact), 1e-3);
  EXPECT_LT(largest_gap(scores, exact), 0.15);
  EXPECT_THAT(exact.embeddings, AllOf(testing::SizeIs(7), testing::Each(testing::SizeIs(64))));

  const auto whole = fs::file_size(folder / "m");
  ModelInfo warmer = small();
  warmer.temperature = 2;
  rewrite_model(folder / "m", warmer, true);
  EXPECT_LT(fs::file_size(folder / "m"), whole * 51 / 100);
  EXPECT_EQ(read_model_info(folder / "m").temperature, 2);
  EXPECT_LT(largest_gap(loaded(cpu("fp32")), exact), 0.02);
}

TEST(Trainer, ContinuesFromACheckpointBitForBit) {
  const TempDir folder;
  const Batch batch(5, 3, 64);
  const TrainerOptions options{.seed = 1, .backbone = "none", .optimizer = "adamw", .average = 0.9, .clip = 1};
  const Settings progress{{"epoch", to_setting(2)}, {"best.loss", to_setting(0.1)}};
  Trainer unbroken(small(), options, cpu("auto", 2));
  train(unbroken, batch, 2);
  unbroken.save_checkpoint(folder / "early", progress);
  unbroken.score(batch.pictures);
  const double loss = train(unbroken, batch, 2, 1e-3, 0.8F);
  unbroken.save_checkpoint(folder / "unbroken", {});

  Trainer resumed(small(), options, cpu("auto", 2));
  EXPECT_EQ(read_checkpoint_progress(folder / "early"), progress);
  EXPECT_EQ(resumed.load_checkpoint(folder / "early"), progress);
  EXPECT_EQ(resumed.steps(), 2);
  EXPECT_EQ(train(resumed, batch, 2, 1e-3, 0.8F), loss);
  resumed.save_checkpoint(folder / "resumed", {});
  EXPECT_EQ(hash_file(folder / "resumed"), hash_file(folder / "unbroken"));

  EXPECT_THAT(message_of([&] { return Trainer(small(), scratch, cpu()).load_checkpoint(folder / "early"); }),
              HasSubstr("other settings"));
  EXPECT_THAT(message_of([] { return read_checkpoint_progress(SWAFLOW_FIXTURES "/model-1.safetensors"); }),
              HasSubstr("not a swaflow checkpoint"));
}

TEST(Trainer, AveragesWeightsAndStatistics) {
  const TempDir folder;
  const Batch batch(3, 3, 64);
  Trainer trainer(small(), {.backbone = "none", .average = 0.999}, cpu());
  trainer.save_model(folder / "start", small(), false);
  train(trainer, batch, 1);
  trainer.save_model(folder / "average", small(), false);
  trainer.save_checkpoint(folder / "checkpoint", {});
  const TensorFile checkpoint = read_safetensors(folder / "checkpoint");
  for (const char* name : {"backbone.bn1.weight", "backbone.bn1.running_mean"}) {
    const float start = values(folder / "start", name)[0];
    const float live = checkpoint.tensors.at(cat("weights/", name)).values<float>()[0];
    EXPECT_NE(live, start);
    EXPECT_NEAR(values(folder / "average", name)[0], 0.1 * start + 0.9 * live, 1e-6);
  }
}

TEST(Trainer, CountsALonePictureAndReportsDivergence) {
  Trainer trainer(small(), scratch, cpu());
  const Batch one(1, 3, 64);
  trainer.step(one.pictures, one.targets, 1, 1e-3);
  const Totals totals = trainer.take_totals();
  EXPECT_EQ(totals.count, 1);
  EXPECT_TRUE(std::isfinite(totals.loss) && totals.weights_finite);
  EXPECT_EQ(trainer.take_totals().count, 0);
  EXPECT_THAT(message_of([&] { return trainer.score(Batch(1, 3, 96).pictures); }), HasSubstr("takes 64 x 64"));

  trainer.step(one.pictures, one.targets, 1, INFINITY);
  EXPECT_FALSE(trainer.take_totals().weights_finite);
}

TEST(Trainer, FineTunesByClassNameWithAFrozenBackbone) {
  const TempDir folder;
  const fs::path old = folder / "old";
  const fs::path tuned = folder / "tuned";
  Trainer first(small(), scratch, cpu());
  train(first, Batch(3, 3, 64), 1);
  first.save_model(old, small(), false);

  ModelInfo info = small();
  info.classes = {"new", "bottom", "other", "top"};
  Trainer second(info, {.model = old, .freeze_backbone = true}, cpu());
  const Batch batch(4, 4, 64);
  const auto before = first.score(batch.pictures).logits[0];
  const auto after = second.score(batch.pictures).logits[0];
  EXPECT_NEAR(after[1], before[2], 1e-5);
  EXPECT_NEAR(after[3], before[0], 1e-5);

  train(second, batch, 2);
  second.save_model(tuned, info, false);
  EXPECT_EQ(values(tuned, "backbone.conv1.weight"), values(old, "backbone.conv1.weight"));
  EXPECT_EQ(values(tuned, "backbone.bn1.running_var"), values(old, "backbone.bn1.running_var"));
  EXPECT_NE(values(tuned, "lfe.merge.conv.weight"), values(old, "lfe.merge.conv.weight"));

  info.input.size = 96;
  EXPECT_THAT(message_of([&] { return Trainer(info, {.model = old}, cpu()).steps(); }),
              HasSubstr("Keep its input size"));
  Trainer(info, {.backbone = old}, cpu()).save_model(tuned, info, false);
  EXPECT_EQ(values(tuned, "backbone.conv1.weight"), values(old, "backbone.conv1.weight"));
}

TEST(Classifier, RefusesTensorsThatDoNotFitTheDescription) {
  const TempDir folder;
  Trainer(small(), scratch, cpu()).save_model(folder / "good", small(), true);
  const auto complaint = [&](auto spoil) {
    Model model = read_model(folder / "good");
    spoil(model);
    write_model(folder / "bad", model);
    return message_of([&] { return load_classifier(folder / "bad", cpu()); });
  };
  EXPECT_THAT(complaint([](Model& m) { m.tensors.erase("centers"); }),
              HasSubstr("bad: the tensor 'centers' is missing"));
  EXPECT_THAT(complaint([](Model& m) { m.info.classes.pop_back(); }),
              HasSubstr("has the shape [3, 128], not [2, 128]"));
  EXPECT_THAT(complaint([](Model& m) { m.info.settings["modules"] = to_setting("swc"); }), HasSubstr("is unexpected"));
  EXPECT_THAT(complaint([](Model& m) { m.info.architecture = "mine"; }),
              AllOf(HasSubstr("bad: "), HasSubstr("--plugin")));
}

}  // namespace
}  // namespace swaflow::test
