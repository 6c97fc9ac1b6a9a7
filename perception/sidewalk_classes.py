"""The classes of the street, as the sidewalk model, its masks and the simulator number them."""

CLASSES = ("background", "road", "sidewalk", "bike_lane", "person", "car", "bicycle", "traffic_light", "obstacle")
BACKGROUND, ROAD, SIDEWALK, BIKE_LANE, PERSON, CAR, BICYCLE, TRAFFIC_LIGHT, OBSTACLE = range(len(CLASSES))

COLOURS = (
    (128, 138, 152),
    (74, 128, 232),
    (255, 184, 48),
    (46, 204, 150),
    (255, 72, 108),
    (178, 132, 255),
    (96, 226, 255),
    (196, 255, 80),
    (255, 240, 226),
)
