include "base.td"

def AttentionOp : Lw_Op<"attention", [RecursiveMemoryEffects]> {
  let summary = "One launch: a product, exponentials along its rows, and a second product";
  let description = [{
    `extents` are those of the second product: m counts queries, k keys, and n the columns of the
    values. `depth` is the length of the first product's sums. Each region is a scalar program, as
    a contraction's are:

    | Region | Over | Takes | Yields |
    | --- | --- | --- | --- |
    | `query` | b, m, and k up to `depth` | | An element, in the narrowest type that holds it |
    | `key` | b, n for the key, and k up to `depth` | | The same |
    | `value` | b, n, k | | The same |
    | `band` | b, m | | The first key that the query sees, and the end of them: i32, from 0 to k's extent |
    | `score` | b, m, k | The sum of query times key | An f32 |
    | `epilogue` | b, m, n | `sum`, `total`, `shift`, `top` | Nothing. It writes, once a query if the place does not depend on n |

    Over the keys of a query's band, `top` is the greatest score, or any value if one is NaN. A key's
    weight is exp(`scale` * (score - `shift`)). `total` is the sum of the weights, and `sum` that of
    weight times value. The kernel chooses `shift`, at or a little below `top`. Where no score is
    above minus infinity, both are minus infinity, and the weights are taken with a shift of 0.
  }];
  let arguments = (ins Lw_ExtentsAttr:$extents, ConfinedAttr<I32Attr, [IntPositive]>:$depth, F64Attr:$scale);
  let regions = (region SizedRegion<1>:$query, SizedRegion<1>:$key, SizedRegion<1>:$value,
                        SizedRegion<1>:$band, SizedRegion<1>:$score, SizedRegion<1>:$epilogue);
  let assemblyFormat = [{
    $extents attr-dict-with-keyword `query` $query `key` $key `value` $value `band` $band
    `score` $score `epilogue` $epilogue
  }];
  let hasRegionVerifier = 1;
}
