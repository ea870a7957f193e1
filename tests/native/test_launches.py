from layerkit.native.launches import with_emulated_launches, with_shared_pointers


def test_launches_keep_their_lines():
    text = 'ns::k<T, A<B>>\n<< <g(n >> 1), 2 >>\n>(x,\n# 3 "<<<"\n__null); s << "<<<1>>>(";'
    assert with_emulated_launches(text) == (
        '::layerkit::kernel("k", [=](auto... layerkit_) { ns::k<T, A<B>>\n'
        '(layerkit_...); }).on(g(n >> 1), 2 )\n(x,\n# 3 "<<<"\nnullptr); s << "<<<1>>>(";'
    )


def test_shared_arrays_become_pointers_except_in_comments_and_literals():
    array = "extern __shared__ float tile[];"
    inert = f'/* {array}\n */ // {array}\n "{array}" R"(\n{array})" \'"\' '
    rewritten = with_shared_pointers(inert + array.replace(" __", "\n__"))
    assert rewritten == inert + " float (*const tile) = lk::DynamicShared()\n;"
