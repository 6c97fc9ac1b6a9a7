import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD
from PIL.TiffImagePlugin import IFDRational

from deltarig.places.geotag import read_geotag

LIMA = {
    GPS.GPSLatitudeRef: "S",
    GPS.GPSLatitude: (12.0, 3.0, 36.0),
    GPS.GPSLongitudeRef: "W",
    GPS.GPSLongitude: (77.0, 1.5, 0.0),
}


def tagged(folder, tags):
    exif = Image.Exif()
    exif[IFD.GPSInfo] = tags
    Image.new("RGB", (8, 8)).save(folder / "photo.jpg", exif=exif)
    return folder / "photo.jpg"


@pytest.mark.parametrize(("stated_m", "accuracy_m"), [(None, 30), (0.0, 30), (0.5, 6), (5.0, 10)])
def test_a_position_is_read_with_its_error(tmp_path, stated_m, accuracy_m):
    tags = LIMA if stated_m is None else LIMA | {GPS.GPSHPositioningError: stated_m}
    assert read_geotag(tagged(tmp_path, tags)) == pytest.approx((-12.06, -77.025, accuracy_m))


@pytest.mark.parametrize(
    "tags",
    [
        {},
        {GPS.GPSLatitude: (12.0, 3.0, 36.0)},
        LIMA | {GPS.GPSStatus: "V"},
        LIMA | {GPS.GPSLatitudeRef: ""},
        LIMA | {GPS.GPSLatitude: (91.0, 0.0, 0.0)},
        LIMA | {GPS.GPSLatitude: (IFDRational(0, 0),) * 3},
        LIMA | {GPS.GPSLatitude: (0.0, 0.0, 0.0), GPS.GPSLongitude: (0.0, 0.0, 0.0)},
    ],
)
def test_tags_with_no_fix_give_no_position(tmp_path, tags):
    assert read_geotag(tagged(tmp_path, tags)) is None
