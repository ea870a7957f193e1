// The header by which Caffe's code gets CBLAS, and MKL's names for elementwise functions.
#pragma once
#include "third_party/cblas.h"

#define LAYERKIT_VECTOR_MATH(letter, T)                     \
  void v##letter##Sqr(int n, const T* a, T* y);             \
  void v##letter##Sqrt(int n, const T* a, T* y);            \
  void v##letter##Exp(int n, const T* a, T* y);             \
  void v##letter##Ln(int n, const T* a, T* y);              \
  void v##letter##Abs(int n, const T* a, T* y);             \
  void v##letter##Powx(int n, const T* a, T power, T* y);   \
  void v##letter##Add(int n, const T* a, const T* b, T* y); \
  void v##letter##Sub(int n, const T* a, const T* b, T* y); \
  void v##letter##Mul(int n, const T* a, const T* b, T* y); \
  void v##letter##Div(int n, const T* a, const T* b, T* y);

extern "C" {
LAYERKIT_VECTOR_MATH(s, float)
LAYERKIT_VECTOR_MATH(d, double)
}
