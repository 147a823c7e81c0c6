// The functions of shoal/solvers.h on packs of items. Their algorithms are written for vectors,
// and do not branch. Only a status or a pivot, which the caller gets as an `int`, can part lanes.
#pragma once

#include "shoal/op/pack_number.h"
#include "shoal/solvers.h"

namespace shoal {

namespace op::packs {

template <class S, int kRows, int kColumns = kRows>
using Numbers = Number<S>[kRows][kColumns];

template <class A>
auto& vectors(A& numbers) {
  return reinterpret_cast<WithEntry<decltype(EntryOf<A>::pack), A>&>(numbers);
}

template <class A>
const auto& vectors(const A& numbers) {
  return packs::vectors(const_cast<A&>(numbers));
}

inline int status(auto of_each) { return static_cast<int>(packs::agree_on(of_each)); }

// Every call with the same sizes shares this.
[[gnu::flatten, gnu::noinline]] void call_apart(auto function, auto&... arrays) {
  function(packs::vectors(arrays)...);
}

}  // namespace op::packs

template <class S, int N>
int lu_factor(op::packs::Numbers<S, N>& a, int (&pivots)[N]) {
  IndexOf<op::packs::Vector<S>> rows[N];
  const auto status = shoal::lu_factor(op::packs::vectors(a), rows);
  for (int k = 0; k < N; ++k) pivots[k] = op::packs::status(rows[k]);
  return op::packs::status(status);
}

template <class S, int N, class Row>
void lu_solve(const op::packs::Numbers<S, N>& lu, const int (&pivots)[N], Row (&b)[N]) {
  using Index = IndexOf<op::packs::Vector<S>>;
  Index rows[N];
  for (int k = 0; k < N; ++k) rows[k] = Index(pivots[k]);
  shoal::lu_solve(op::packs::vectors(lu), rows, op::packs::vectors(b));
}

template <class S, int N, class Row>
int solve(op::packs::Numbers<S, N>& a, Row (&b)[N]) {
  return op::packs::status(shoal::solve(op::packs::vectors(a), op::packs::vectors(b)));
}

template <class S, int N>
int inv(op::packs::Numbers<S, N>& a) {
  return op::packs::status(shoal::inv(op::packs::vectors(a)));
}

template <class S, int N>
op::packs::Number<S> det(op::packs::Numbers<S, N>& a) {
  return shoal::det(op::packs::vectors(a));
}

template <class S, int N>
int cholesky(op::packs::Numbers<S, N>& a) {
  return op::packs::status(shoal::cholesky(op::packs::vectors(a)));
}

template <class S, int N, class Row>
void cho_solve(const op::packs::Numbers<S, N>& factor, Row (&b)[N]) {
  shoal::cho_solve(op::packs::vectors(factor), op::packs::vectors(b));
}

template <class S, int N>
void eigh(const op::packs::Numbers<S, N>& a, op::packs::Number<S> (&values)[N],
          op::packs::Numbers<S, N>& vectors) {
  op::packs::call_apart([](auto&... x) { shoal::eigh(x...); }, a, values, vectors);
}

template <class S, int N>
void eigvalsh(const op::packs::Numbers<S, N>& a, op::packs::Number<S> (&values)[N]) {
  op::packs::call_apart([](auto&... x) { shoal::eigvalsh(x...); }, a, values);
}

template <class S, int kRows, int kColumns, int kRank>
void qr(const op::packs::Numbers<S, kRows, kColumns>& a, op::packs::Numbers<S, kRows, kRank>& q,
        op::packs::Numbers<S, kRank, kColumns>& r) {
  op::packs::call_apart([](auto&... x) { shoal::qr(x...); }, a, q, r);
}

template <class S, int kRows, int kColumns, int kRank>
void svd(const op::packs::Numbers<S, kRows, kColumns>& a, op::packs::Numbers<S, kRows, kRank>& u,
         op::packs::Number<S> (&values)[kRank], op::packs::Numbers<S, kRank, kColumns>& vh) {
  op::packs::call_apart([](auto&... x) { shoal::svd(x...); }, a, u, values, vh);
}

template <class S, int kRows, int kColumns, int kRank>
void svdvals(const op::packs::Numbers<S, kRows, kColumns>& a,
             op::packs::Number<S> (&values)[kRank]) {
  op::packs::call_apart([](auto&... x) { shoal::svdvals(x...); }, a, values);
}

}  // namespace shoal
