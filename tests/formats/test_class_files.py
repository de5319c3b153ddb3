import pytest

from lsm_seg.data.classes import Classes, distinct_colours
from lsm_seg.formats.class_files import read_classes
from tests.scenes import refused

EXPECTED = Classes(("sky", "café"), ((0, 0, 255), (128, 0, 0)), (3, 10))


def read(tmp_path, content):
    (tmp_path / "classes.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_classes(tmp_path / "classes.csv")


@pytest.mark.parametrize(
    "text",
    [
        "name,colour,value\nsky,#0000ff,3\ncafé,maroon,10",
        "\ufeffMy classes;;\r\n;;\r\nID;Name;Color\r\n3,0;sky;0,0,255\r\n10;café;128 0 0\r\n;;\r\n",
        "class\tr\tg\tb\tvalue\tnotes\nsky\t0\t0\t255\t3\tblue\ncafé \t128\t0\t0\t10\t\n",
        "```\nname,r,g,b,id\nsky,0.0,0.0,255.0,3\ncafé,1.28E+02,0,0,1E+01\n```",
        '"name", "colour", "value"\r"sky", "(0, 0, 255)", 3\r"café", "#800000", 10.0\r',
    ],
)
def test_tables_read_alike_however_they_were_saved(tmp_path, text):
    assert read(tmp_path, text) == EXPECTED


@pytest.mark.parametrize(
    "text", ["sky\ntraffic light\n", "name\r\nsky\r\n\r\ntraffic light", "# mine\nsky,\ntraffic light,"]
)
def test_a_name_a_line(tmp_path, text):
    assert read(tmp_path, text) == Classes.named(["sky", "traffic light"])


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("date\nname\nTotal", "date name Total"),
        ("name\nname\ndate", "name date"),
        ("Fields\n\nname\ndate\nclass", "date class"),
        ("name,colour\ndate,red\nname\nTotal,blue", "date name Total"),
        ("name,value\ndate,3\nname,4\nTotal,5", "date name Total"),
        ("name,value\ndate,3\nname,4\nTotal,7", "date name"),
        ("name,colour,pixels\ndate,red,3\nname,blue,4\nTotal,,7", "date name"),
        ("id,name\n0,date\n1,name\nTotal,", "date name"),
    ],
)
def test_classes_are_told_from_headings_and_sums(tmp_path, text, names):
    assert read(tmp_path, text).names == tuple(names.split())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name,value\nsky,1\ngrass,2\nTotal,3", "line 4 could be a class or a sum"),
        ("sky\nsky", "sky appears 2 times"),
        ("sky", "at least two"),
        ("sky,#0000ff\ngrass,#00ff00", "line 1 .* heading"),
        ("name,colour\nsky,0,0,255\ngrass,green", "line 2 has more cells"),
        ("name,colour\nsky,blue\ngrass,grean", "line 3: 'grean' is not a colour"),
        ("name,value\nsky,1.5\ngrass,2", "line 2: the value"),
        ("name,value\nsky,1\ngrass", "line 3: the value"),
        ("name;value\nsky;1,000\ngrass;2", "line 2: the value"),
        ("sky\ncafé".encode("cp1252"), "UTF-8"),
        ("sky\ngrass".encode("utf-16"), "UTF-8"),
    ],
)
def test_doubtful_files_name_the_cause(tmp_path, content, message):
    with refused(f"classes.csv: .*{message}"):
        read(tmp_path, content)


def test_generated_colours_differ():
    assert len(set(distinct_colours(256))) == 256


def test_labelme_and_cvat(tmp_path):
    assert read(tmp_path, "__ignore__\n_background_\ncat\n") == Classes.named(["_background_", "cat"])
    cvat = "# label:color_rgb:parts:actions\r\nbackground:0,0,0::\r\ntraffic light:128,0,64:pole,lamp:\r\n"
    assert read(tmp_path, cvat) == Classes.named(["background", "traffic light"], [(0, 0, 0), (128, 0, 64)])
    assert read(tmp_path, "sky:::\nroad:::").names == read(tmp_path, "sky:1,2,3\nroad:4,5,6").names
    assert read(tmp_path, "car:red\ncar:blue").names == ("car:red", "car:blue")
    with refused("line 2 is not like the others"):
        read(tmp_path, "sky:0,0,255::\nroad:1,2::")
