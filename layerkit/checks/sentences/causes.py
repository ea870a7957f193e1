"""The words for the cause of wrong values: where they lie, and what is wrong with them."""

_EPS = (
    "forward hardly changes when {blob} is rescaled, and the error shrinks as {blob} grows, just "
    "as an eps in a normaliser does. Look for an eps that backward leaves out, or puts in another "
    "place than forward"
)

# How a gradient is wrong. These go on from "The gradient of bottom[0] ".
_HOW = {
    "not-a-number": "is NaN or infinite at {inputs}, such as {element}, although forward is "
    "finite. Look for a division by zero, a log of zero or an overflow, even in a branch that is "
    "thrown away.",
    "wrong-at-tie": "is wrong at a tie. When {tied} move together, {output} has slope "
    "{estimated:.6g}, but their gradients add up to {computed:.6g}. Give the gradient to one of "
    "the tied inputs, or share it among them: not to each in full, nor to none.",
    "not-additive": "is not linear in {the top diff}: for a dense one, it is not the sum of the "
    "parts' gradients. {add-the-parts}",
    "wrong-in-sum": "is off by {error:.2g} in sum, though no one entry shows it.",
    "scaled": "is {factor:.6g} times the true one.",
    "scaled-with-meaning": "is {factor:.6g} times the true one: {meaning}.",
    "permuted": "has the right values in the wrong places.",
    "misplaced": "has the right values in the wrong places: {how}.",
    "missing": "is zero, or never written, where the true one is not: {where}.",
    "wrong-entry": "is wrong {where}: {computed:.6g} for {true:.6g}.",
    "wrong-entries": "is wrong {where}, by up to {share:.2g} of its largest entry.",
    "wrong-sampled-entries": "is wrong {where}. Its worst error is at least {share:.2g} of the "
    "largest entry measured.",
    "wrong-there": "is wrong {where}. There it {what}.",
    "wrong-throughout": "is wrong {where}: it {what}.",
    "scaled-by-eps": f"is off by an eps: {_EPS}.",
    "forward-is-flat": "should be 0: forward is flat in {blob} at these inputs, as when it "
    "thresholds or rounds. So backward is a surrogate, and not its gradient. If that is meant, "
    "skip {blob}.",
}
# What is wrong with the wrong entries. These go on from "There it ".
_WHAT = {
    "should-be-zero": "is not zero, though {the true one} is",
    "is-zero": "is zero",
    "mishandles-eps": f"is off by an eps: {_EPS}",
    "one-ratio": "is {times}",
    "two-numbers": "is {ours:.6g} in place of {true:.6g}, or {factor:.6g} times {the true one}",
    "times-value": "is {the true one} times {formula}",
    "over-value": "is {the true one} divided by {formula}",
    "two-formulas": "is {ours}, and {the true one} is {true}",
    "one-formula": "is {ours}, which {the true one} is not",
    "lacks-term": "lacks a term: adding {formula} gives {the true one}",
    "ratio-for-each": "is off by one factor for each {each}, such as {names}",
    "coupling-missing": "has only the diagonal: what an input does to the other outputs along "
    "{along} is missing, as when a mean or a normaliser is taken for a constant",
    "coupling-scaled": "has a wrong coupling term. What an input does to other outputs than its "
    "own is {times}",
    "row-term": "is off by one number for each row along {along}, {term}",
    "row-term-missing": "lacks a term that is one number for each row along {along}, {term}",
    "row-term-scaled": "has a wrong weight on a term that is one number for each row along "
    "{along}, {term}. That term is {times}",
    "shifted-outputs": "is {the true one} of a neighbouring output, {shift} further on in "
    "{blob}, as when backward has another padding or offset than forward",
    "of-the-transposed-map": "is that of the transposed map, as with W in place of W.T",
    "sent-elsewhere": "has the right values in the wrong places: what {output} should give to "
    "{element} goes to {other}, and so on",
    "taken-from-elsewhere": "has the right values in the wrong places: what {element} should get "
    "from {output} it gets from {other}, and so on",
    "leaks": "gives a gradient to inputs that the output does not depend on, as to {element} from "
    "{output}",
    "leaks-forward": "gives a gradient to inputs that the output does not depend on, as to "
    "{element} from {output}. They all lie after the output along axis {axis}, as when a causal "
    "mask is left out",
    "two-parts": "is of two kinds: {here}, it {one}; {there}, it {other}",
}
_PARTS = {
    "times": "{factor:.6g} times {the true one}",
    "times-with-meaning": "{factor:.6g} times {the true one}: {meaning}",
    "term-of-mean": "as the term from a mean or a sum is",
    "term-of-norm": "times {blob}, as the term from a norm is",
    "term-of-variance": "times {blob} less its mean, as the term from a variance is",
    "term-of-softmax": "times softmax({blob}), as the term from the softmax's sum is",
    "term-of-output": "times {top}, as the term from a normaliser is",
    "each-label": "value of {blob}",
    "each-index": "index of axis {axis} of {blob}",
    "each-row": "row of {blob} along axis {axis}",
    "each-output": "output",
    "each-input": "input",
}
# What a factor equals.
_MEANINGS = {
    "wrong-sign": "the sign is wrong",
    "wrong-sign-and": "the sign is wrong, and but for that, {how}",
    "multiplied-by": "it is multiplied by {number}",
    "divided-by": "it is divided by {number}",
    "equals": "that factor equals {number}",
    "equals-one-over": "that factor equals 1 divided by {number}",
    "width-over-height": "the ratio of the last two axes' sizes, {width} / {height}",
    "size": "{name}, {size}",
    "two": "2",
    "two-and-size": "2, which is also {name}",
    "n-over-n-less-one": "the ratio n / (n - 1), where n is {name}, {size}",
    "root-of-size": "the square root of {name}, {size}",
    "logarithm": "ln {base}",
    "value-of": "the value of {blob}",
    "count-kept": "the number of elements that {blob} does not ignore or mask, {count}",
    "share-kept": "the share of elements that {blob} does not ignore or mask, {count} of {size}",
}
_MISPLACEMENTS = {
    "swapped": "those of {blobs} are swapped",
    "transposed": "transposed on axes {axes}",
    "flipped": "flipped along axis {axes}",
    "flipped-on-axes": "flipped along axes {axes}",
    "shifted": "shifted by one along axis {axis}",
    "shifted-flat": "shifted by one element",
    "misread-top-diff": "{the diff} of {blob} is read {how}",
    "transposed-map": "it is that of the transposed map, as with W in place of W.T",
}

_PLACES = {
    "everywhere": "everywhere",
    "nonzero-everywhere": "wherever it is not 0",
    "nearly-everywhere": "nearly everywhere",
    "off-the-diagonal": "off the diagonal, where an input affects other outputs than its own",
    "on-the-diagonal": "on the diagonal",
    "from-one-top": "in all that comes from {blob}",
    "at-element": "at {element}",
    "at-first-element": "at the first element, {element}",
    "at-last-element": "at the last element, {element}",
    "at-elements": "at the {count:,} elements from {first} to {last}",
    "at-last-elements": "at the last {count:,} elements, from {first} on",
    "at-index": "at index {index} of axis {axis}",
    "at-last-index": "at index {index} of axis {axis} (the last, on the border)",
    "at-indices": "at indices {low} to {high} of axis {axis}",
    "at-last-indices": "at the last {count:,} indices of axis {axis}, from {low} on",
    "at-phase": "where the index of axis {axis} is {index} modulo {stride}",
    "at-all-sides": "on the border of the last two axes",
    "at-first-sides": "on the border at the start of either of the last two axes",
    "at-last-sides": "on the border at the end of either of the last two axes",
    "deep": "{where}, {depth} deep",
    "above": "where {blob} > {low}",
    "below": "where {blob} < {high}",
    "within-range": "where {low} < {blob} < {high}",
    "outside-range": "where {blob} < {low} or {blob} > {high}",
    "threshold": "{value:.6g}",
    "some-threshold": "some number between {low:.3g} and {high:.3g}",
    "with-edges": "{where} ({clauses})",
    "edge": "the edge lies between {low:.3g} and {high:.3g}",
    "equal": "where {blob} is {value:.6g}",
    "unequal": "where {blob} is not {value:.6g}",
    "at-label": "at the class that {blob} names",
    "off-label": "at the classes that {blob} does not name",
    "except": "everywhere but {where}",
    "for-outputs": "in what comes from {blob} {where}",
    "both-places": "{one}, and there only {other}",
    "in-part": "{where}, though only in some entries",
    "elsewhere": "elsewhere",
    "in-some": "in some entries",
    "in-the-others": "in the others",
    "at-several": "at {count:,} of {inputs}, from {first} to {last}",
    "at-some-sampled": "in at least {count:,} of {inputs} that were measured, such as {first}",
    "at-least-at": "at {element}, and perhaps elsewhere",
}

CAUSES = {
    "one-output-kept": "Each input gets the gradient of only one of the outputs that it affects, "
    "as when = stands for +=, or a broadcast is not summed.",
    "from-a-sample": "That is from a sample of the entries.",
    "explained-at-one": "Even with a {top diff} of 1, the gradient of {blob} {how}",
    "unlike-there": "differs from the reference's {where}, and there it {what}",
    **_HOW,
    **_WHAT,
    **_PARTS,
    **_MEANINGS,
    **_MISPLACEMENTS,
    **_PLACES,
}
