namespace caffe {

class SyncedMemory {
 public:
  void Shrink();
};

}  // namespace caffe
