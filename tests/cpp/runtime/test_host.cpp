// What Caffe, BLAS, glog, protobuf, Boost and gtest do. Only the tests named Fails* fail.
#include <openblas/cblas.h>

#include "caffe/filler.hpp"
#include "caffe/layers/neuron_layer.hpp"
#include "caffe/util/benchmark.hpp"
#include "caffe/util/rng.hpp"
#include "gtest/gtest.h"

namespace caffe {

DEFINE_CAFFE_CPU_UNARY_FUNC(half, y[i] = x[i] / 2)

using Floats = vector<float>;

TEST(Blob, ChecksAsCaffeDoes) {
  Blob<float> blob(2, 3, 1, 1), other(vector<int>(5, 1)), empty;
  EXPECT_DEATH(blob.shape(4), R"(axis_index < num_axes\(\) \(4 vs. 4\))");
  EXPECT_DEATH(blob.count(3, 2), R"(start_axis <= end_axis \(3 vs. 2\))");
  EXPECT_DEATH(blob.LegacyShape(4), "index < 4");
  EXPECT_DEATH(other.num(), R"(num_axes\(\) <= 4 \(5 vs. 4\))");
  EXPECT_DEATH(blob.offset(0, 4), R"(c <= channels\(\) \(4 vs. 3\))");
  EXPECT_DEATH(blob.offset(vector<int>{2}), R"(indices\[i\] < shape\(i\) \(2 vs. 2\))");
  EXPECT_DEATH(blob.Reshape(1, -1, 1, 1), R"(shape\[i\] >= 0 \(-1 vs. 0\))");
  EXPECT_DEATH(blob.Reshape(1 << 16, 1 << 16, 1, 1), "INT_MAX");
  EXPECT_DEATH(blob.ShareData(other), R"(count_ == other.count\(\) \(6 vs. 1\))");
  EXPECT_DEATH(blob.CopyFrom(other), "cannot copy");
  EXPECT_DEATH(blob.Update(), "never set");
  EXPECT_DEATH(empty.cpu_data(), "failed: data_");
  EXPECT_DEATH(Blob<int>().asum_data(), "Not implemented");
  EXPECT_EQ(blob.offset(vector<int>{1, 2}), 5);
  EXPECT_EQ(blob.asum_data(), 0);
  EXPECT_EQ(blob.data()->head(), SyncedMemory::UNINITIALIZED);
}

TEST(Blob, Protos) {
  Blob<float> blob(vector<int>{2}), copy;
  blob.mutable_cpu_data()[1] = 3;
  BlobProto proto;
  blob.ToProto(&proto);
  EXPECT_EQ(proto.ShortDebugString(), "data: 0 data: 3 shape { dim: 2 }");
  copy.FromProto(proto);
  EXPECT_EQ(copy.sumsq_data(), 9);
  proto.add_data(1);
  EXPECT_DEATH(copy.FromProto(proto), R"(count_ == proto.data_size\(\) \(2 vs. 3\))");
  proto.set_width(2);
  EXPECT_TRUE(Blob<float>(0, 0, 0, 2).ShapeEquals(proto));
}

struct Counted : NeuronLayer<float> {
  using Blobs = const vector<Blob<float>*>&;
  Counted() : NeuronLayer(LayerParameter()) {}
  int MinTopBlobs() const override { return 2; }
  void Forward_cpu(Blobs, Blobs) override {}
  void Backward_cpu(Blobs, const vector<bool>&, Blobs) override {}
  void ToProto(LayerParameter*, bool) override {}
  Floats& weights() { return loss_; }
};

TEST(Layer, EveryBoundOnItsBlobsHolds) {
  Blob<float> blob(1, 1, 1, 1);
  EXPECT_DEATH(Counted().SetUp({}, {}), R"(ExactNumBottomBlobs\(\) == bottom.size\(\) \(1 vs. 0)");
  EXPECT_DEATH(Counted().SetUp({&blob}, {&blob}), R"(MinTopBlobs\(\) <= top.size\(\) \(2 vs. 1)");
}

TEST(Math, ChecksAsCaffeDoes) {
  float y = 1;
  int draw;
  EXPECT_DEATH(caffe_mul(0, &y, &y, &y), "n > 0");
  EXPECT_DEATH(caffe_exp<float>(1, nullptr, &y), "failed: a");
  EXPECT_DEATH(caffe_cpu_half(0, &y, &y), "n > 0");
  EXPECT_DEATH(caffe_rng_uniform(1, 1.f, 0.f, &y), "a <= b");
  EXPECT_DEATH(caffe_rng_gaussian(1, 0.f, 0.f, &y), "sigma > 0");
  EXPECT_DEATH(caffe_rng_bernoulli(1, 2.f, &draw), "p <= 1");
  FillerParameter sparse;
  sparse.set_sparse(1);
  Blob<float> blob(1, 1, 1, 2);
  EXPECT_DEATH(XavierFiller<float>(sparse).Fill(&blob), R"(sparse\(\) == -1)");
  caffe_axpy(0, 1.f, &y, &y), caffe_scal(-1, 2.f, &y), caffe_add_scalar(0, 1.f, &y);
  EXPECT_EQ(y, 1);
}

TEST(Math, IsBlas) {
  float nan = NAN, y = 1;
  caffe_axpy(1, 0.f, &nan, &y);
  caffe_cpu_gemm(CblasNoTrans, CblasNoTrans, 1, 1, 1, 0.f, &nan, &nan, 1.f, &y);
  caffe_cpu_gemv(CblasNoTrans, 1, 0, 1.f, &nan, &nan, 0.f, &y);
  caffe_cpu_axpby(1, 2.f, &y, 3.f, &y);
  EXPECT_EQ(y, 9);
  Floats a = {1, -3}, b = {0, 0}, outer(4);
  cblas_scopy(2, a.data(), -1, b.data(), 1);
  cblas_sger(CblasRowMajor, 2, 2, 2, a.data(), 1, b.data(), 1, outer.data(), 2);
  EXPECT_EQ(outer, (Floats{-6, 2, 18, -6}));
  EXPECT_EQ(cblas_isamax(2, a.data(), 1), 1);
  vsMul(2, a.data(), b.data(), a.data());
  EXPECT_EQ(a, (Floats{-3, -3}));
}

TEST(Math, ShufflesFromTheEndByEqualShares) {
  vector<int> order = {0, 1, 2};
  auto lowest = [] { return 0u; };
  shuffle(order.begin(), order.end(), &lowest);
  EXPECT_EQ(order, (vector<int>{1, 2, 0}));
}

TEST(Glog, EvaluatesOnlyWhatItLogs) {
  vector<int> seen;
  for (int i = 0; i < 5; ++i) {
    VLOG(1) << seen.emplace_back(-1);
    LOG_EVERY_N(INFO, 2) << seen.emplace_back(google::COUNTER);
    LOG_FIRST_N(INFO, 1) << seen.emplace_back(0);
  }
  EXPECT_EQ(seen, (vector<int>{1, 0, 3, 5}));
  CHECK_STRNE("a", nullptr);
  EXPECT_DEATH(CHECK_STREQ("a", "b"), R"(\(a vs. b\))");
  EXPECT_DEATH(abort(), "");
}

TEST(Protobuf, Accessors) {
  LayerParameter param;
  EXPECT_EQ(*FillerParameter().mutable_type(), "constant");
  auto* loss = new LossParameter;
  param.set_allocated_loss_param(loss);
  loss->set_normalize(true);
  param.add_top("b\"\n"), param.add_top("a"), param.add_loss_weight(0.1), param.set_phase(TEST);
  std::sort(param.mutable_top()->begin(), param.mutable_top()->end());
  EXPECT_EQ(LayerParameter(param).DebugString(),
            "top: \"a\"\ntop: \"b\\\"\\n\"\nloss_weight: 0.1\nphase: TEST\n"
            "loss_param {\n  normalize: true\n}\n");
  EXPECT_EQ(param.release_loss_param(), loss);
  EXPECT_FALSE(param.has_loss_param());
  google::protobuf::RepeatedField<int> twice, once;
  once.Resize(2, 7), twice.MergeFrom(once), twice.MergeFrom(once), twice.RemoveLast();
  EXPECT_EQ(twice.size(), 3);
  Phase phase;
  EXPECT_TRUE(Phase_Parse("TEST", &phase) && phase == Phase_MAX && !Phase_IsValid(2));
  EXPECT_EQ(LossParameter::NormalizationMode_Name(LossParameter::NONE), "NONE");
}

TEST(Boost, Text) {
  vector<string> parts;
  EXPECT_EQ(boost::join(boost::split(parts, "a,,b", boost::is_any_of(",")), "|"), "a||b");
  EXPECT_EQ(boost::split(parts, "a  b", boost::is_space(), boost::token_compress_on).size(), 2);
  EXPECT_EQ(str(boost::format("%03d%% %.2f %-2s|%1%") % 7 % 0.5 % "x"), "007% 0.50 x |7");
  EXPECT_EQ(boost::to_upper_copy(boost::trim_copy(" a b\n")), "A B");
  EXPECT_EQ(boost::lexical_cast<double>(boost::lexical_cast<string>(1 / 3.)), 1 / 3.);
  EXPECT_THROW(boost::lexical_cast<int>("1.5"), boost::bad_lexical_cast);
  boost::mutex turn;
  boost::mutex::scoped_lock lock(turn);
}

class Shared : public testing::Test {
 protected:
  static void SetUpTestCase() { ++opened; }
  static void TearDownTestCase() { puts("the case is torn down"); }
  static inline int opened;
};
TEST_F(Shared, First) { EXPECT_EQ(opened, 1); }
TEST_F(Shared, Second) { EXPECT_EQ(opened, 1); }

struct Odd : testing::TestWithParam<int> {};
TEST_P(Odd, Is) { EXPECT_EQ(GetParam() % 2, 1); }
INSTANTIATE_TEST_CASE_P(Small, Odd, testing::Values(1, 3));
INSTANTIATE_TEST_CASE_P(Fails, Odd, testing::Range(2, 3));

TEST(Gtest, Assertions) {
  const char* none = nullptr;
  EXPECT_STREQ(none, none);
  EXPECT_EQ(NULL, none);
  EXPECT_PRED_FORMAT2(testing::FloatLE, 1, 2);
  EXPECT_NO_THROW(Timer().Stop());
  ASSERT_NO_FATAL_FAILURE(SUCCEED());
}

struct FailsInSetUp : testing::Test {
  void SetUp() override { FAIL(); }
  void TearDown() override { puts("the test is torn down"); }
};
TEST_F(FailsInSetUp, Body) { puts("not reached"); }
TEST(Fails, ToDie) { EXPECT_DEATH(CHECK(true), ""); }
TEST(Fails, ToDieSo) { EXPECT_DEATH(CHECK(false), "other words"); }
TEST(Fails, ToThrow) { EXPECT_THROW(throw 1.5, int); }
TEST(Fails, ByACheckThatIsNoException) { EXPECT_ANY_THROW(CHECK(false)); }
TEST(Fails, InAFunction) {
  SCOPED_TRACE("outside");
  ASSERT_NO_FATAL_FAILURE([] { ASSERT_STRNE("a", "a"); }());
  puts("not reached");
}

}  // namespace caffe
