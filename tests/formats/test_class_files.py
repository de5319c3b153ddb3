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
        ("name,a1,a2\nsky,1,2\ngrass,2,1", "both 'a1' and 'a2'"),
        ("Nr,name\n1,sky\nn/a,grass\n5,box", "line 3: the value"),
        ("index,name,code\n0,sky,2\n1,grass,1", "both 'index' and 'code'"),
        ("name,code\nsky,2\nvoid,255\nunlabelled,255", "255 appears 2 times"),
        ("name,n\nsky,2000\ngrass,30", "the column 'n'"),
        ("0 days\n3 weeks\n6 months", "values or parts of names"),
        ("names:\n  0: sky", "line 1 is no name"),
        ("Boeing 737\nAirbus 320", "values or parts of names"),
        ("sky\n#fragile\ngrass", "line 2 could be a class or a comment"),
        ("sky\nsky", "sky appears 2 times"),
        ("# nothing", "names no class"),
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


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("data.yaml", "path: ../set\nnc: 2\nnames:\n  5: lemon  # sour\n  2: apple\n"),
        ("dataset.json", '{"name": "fruit", "labels": {"apple": 2, "lemon": 5}}'),
        ("config.json", '{"id2label": {"2": "apple", "5": "lemon"}}'),
        ("_classes.csv", "Pixel Value, Class\n2, apple\n5, lemon"),
        ("ade.txt", "Idx\tRatio\tTrain\tVal\tName\n2\t0.15\t116\t11\tapple\n5\t0.1\t60\t6\tlemon"),
        ("snap.txt", '####\n# IDX -R- -G-\n  2 255 0 0  1 1 1  "apple"\n  5 250 240 10  0.5 1 0  "lemon"\n'),
        ("slicer.ctbl", "# Color table\n#No. Label\n2 apple 128 174 128 255\n5 lemon 241 214 145 255\n"),
        (
            "slicer.csv",
            '"LabelValue","Name","Color_R","Color_G","Color_B","Color_A"\n2,apple,1,2,3,25\n5,lemon,4,5,6,99',
        ),
        ("a.csv", "name,label\napple,2\nlemon,5"),
        ("a.csv", "label,name\n2,apple\n5,lemon"),
        ("a.csv", "label;id\napple;2\nlemon;5"),
        ("a.csv", ",name,Nr,count\n0,apple,2,70\n1,lemon,5,9"),
        ("a.csv", "index,name,value\n0,apple,2\n1,lemon,5"),
        ("a.csv", "name,val\napple,2\nlemon,5\nignore,-1"),
        ("a.csv", "id,name,mask_value,support\n0,apple,2,7\n1,lemon,5,3"),
        ("a.md", "| id | name |\n|--:|---|\n| 2 | apple |\n| 5 | lemon |"),
        ("a.txt", "id name\n2 apple\n5 lemon"),
        (
            "a.ctbl",
            "2 apple 1 2 3 255\n#3 plum 1 2 3 255\n5 lemon 1 2 3 255\n6 (none) 0 0 0 0\n7 (none) 0 0 0 0",
        ),
        ("data.yaml", "flip_idx: [0,2,1, 4,3]\nnames: {2: apple, 5: lemon}"),
        ("a.csv", "2,apple\n5,lemon"),
        ("a.txt", "2: apple\n5: lemon"),
        ("a.txt", "apple\t2\nlemon\t5"),
    ],
)
def test_a_name_stays_with_its_value_in_any_tools_table(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    found = read_classes(tmp_path / name)
    assert dict(zip(found.values, found.names, strict=True)) == {2: "apple", 5: "lemon"}


@pytest.mark.parametrize(
    "names",
    [
        ["#1 grade", "#2 grade"],
        ["grade 1", "grade 2"],
        ["1 euro", "2 euro"],
        ["label", "bottle"],
        ["apple"],
        ["16:9 screen", "4:3 screen"],
    ],
)
def test_names_that_look_like_something_else(tmp_path, names):
    assert read(tmp_path, "\n".join(names)) == Classes.named(names)
    (tmp_path / "data.yaml").write_text(f"train: ../train/images\nnames: {names}\nroboflow:\n  version: 1\n")
    assert read_classes(tmp_path / "data.yaml") == Classes.named(names)
