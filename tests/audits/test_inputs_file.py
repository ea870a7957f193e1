from pathlib import Path

import pytest

from layerkit.audits.inputs_file import lines_of, read_text

TEXT = """# A comment, with the author's apostrophe
Scale -b 2x3   # and another

Roll -b 2x3 \\
     --param-str '{"tag": "a #1"}' -o name=a#b
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending, space", [("\n", " "), ("\r\n", "\t"), ("\r", "\xa0")])
def test_as_people_save_it(tmp_path, encoding, ending, space):
    path = tmp_path / "layers.txt"
    path.write_bytes(
        TEXT.replace("\n", ending).replace(" -b ", f"{space}-b{space}").encode(encoding)
    )
    assert list(lines_of(read_text(path), path)) == [
        (f"{path}, line 2", "Scale", ["-b", "2x3"]),
        (
            f"{path}, line 4",
            "Roll",
            ["-b", "2x3", "--param-str", '{"tag": "a #1"}', "-o", "name=a#b"],
        ),
    ]


def test_files_lie_beside_it():
    (line,) = lines_of("A -b x.npy --bottom=y.npz:a -b 2x3 --proto p.proto", Path("/ci/in.txt"))
    expected = "-b /ci/x.npy --bottom /ci/y.npz:a -b 2x3 --proto /ci/p.proto"
    assert line.arguments == expected.split()


def test_an_open_quote_names_its_line():
    with pytest.raises(ValueError, match=r"in\.txt, line 2: no closing quotation"):
        list(lines_of("A\nB --param-str 'x\nC", Path("in.txt")))
