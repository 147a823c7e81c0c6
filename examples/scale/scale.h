// c = a (b + 1), for one element.
#pragma once

template <class T>
void scale(T a, T b, T& c) {
  c = a * (b + 1);
}

template <class T>
void scale_forward(T a, T b, T& c, T& b_plus_one) {
  b_plus_one = b + 1;
  c = a * b_plus_one;
}

template <class T>
void scale_backward(T a, T b_plus_one, T c_bar, T& a_bar, T& b_bar) {
  a_bar = c_bar * b_plus_one;
  b_bar = c_bar * a;
}
