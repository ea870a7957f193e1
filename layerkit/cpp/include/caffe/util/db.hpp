// For the headers that declare data layers beside all others. There are no databases.
#pragma once
#include "caffe/common.hpp"

namespace caffe::db {

class Cursor;
class DB;

}  // namespace caffe::db
