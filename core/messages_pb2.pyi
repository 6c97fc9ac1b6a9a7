from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Trailer(_message.Message):
    __slots__ = ("arrival_ns", "device_ns", "stamp_ns", "fit", "inputs", "model", "dependent")
    ARRIVAL_NS_FIELD_NUMBER: _ClassVar[int]
    DEVICE_NS_FIELD_NUMBER: _ClassVar[int]
    STAMP_NS_FIELD_NUMBER: _ClassVar[int]
    FIT_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    DEPENDENT_FIELD_NUMBER: _ClassVar[int]
    arrival_ns: _containers.RepeatedScalarFieldContainer[int]
    device_ns: _containers.RepeatedScalarFieldContainer[int]
    stamp_ns: _containers.RepeatedScalarFieldContainer[int]
    fit: _containers.RepeatedScalarFieldContainer[int]
    inputs: _containers.RepeatedCompositeFieldContainer[Input]
    model: str
    dependent: bool
    def __init__(self, arrival_ns: _Optional[_Iterable[int]] = ..., device_ns: _Optional[_Iterable[int]] = ..., stamp_ns: _Optional[_Iterable[int]] = ..., fit: _Optional[_Iterable[int]] = ..., inputs: _Optional[_Iterable[_Union[Input, _Mapping]]] = ..., model: _Optional[str] = ..., dependent: bool = ...) -> None: ...

class Input(_message.Message):
    __slots__ = ("stream", "run", "sequence")
    STREAM_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    stream: str
    run: str
    sequence: int
    def __init__(self, stream: _Optional[str] = ..., run: _Optional[str] = ..., sequence: _Optional[int] = ...) -> None: ...

class Packets(_message.Message):
    __slots__ = ("codec", "data", "sizes", "crc32")
    CODEC_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    SIZES_FIELD_NUMBER: _ClassVar[int]
    CRC32_FIELD_NUMBER: _ClassVar[int]
    codec: str
    data: bytes
    sizes: _containers.RepeatedScalarFieldContainer[int]
    crc32: int
    def __init__(self, codec: _Optional[str] = ..., data: _Optional[bytes] = ..., sizes: _Optional[_Iterable[int]] = ..., crc32: _Optional[int] = ...) -> None: ...

class Points(_message.Message):
    __slots__ = ("count", "returns", "fields", "order", "pixels", "rows", "columns", "brightness", "time_field", "sweep")
    class Column(_message.Message):
        __slots__ = ("name", "type", "data", "crc32")
        NAME_FIELD_NUMBER: _ClassVar[int]
        TYPE_FIELD_NUMBER: _ClassVar[int]
        DATA_FIELD_NUMBER: _ClassVar[int]
        CRC32_FIELD_NUMBER: _ClassVar[int]
        name: str
        type: str
        data: bytes
        crc32: int
        def __init__(self, name: _Optional[str] = ..., type: _Optional[str] = ..., data: _Optional[bytes] = ..., crc32: _Optional[int] = ...) -> None: ...
    class Brightness(_message.Message):
        __slots__ = ("name", "full")
        NAME_FIELD_NUMBER: _ClassVar[int]
        FULL_FIELD_NUMBER: _ClassVar[int]
        name: str
        full: float
        def __init__(self, name: _Optional[str] = ..., full: _Optional[float] = ...) -> None: ...
    class TimeField(_message.Message):
        __slots__ = ("name", "unit_ns", "origin")
        NAME_FIELD_NUMBER: _ClassVar[int]
        UNIT_NS_FIELD_NUMBER: _ClassVar[int]
        ORIGIN_FIELD_NUMBER: _ClassVar[int]
        name: str
        unit_ns: int
        origin: float
        def __init__(self, name: _Optional[str] = ..., unit_ns: _Optional[int] = ..., origin: _Optional[float] = ...) -> None: ...
    class Sweep(_message.Message):
        __slots__ = ("duration_ns", "start_rad", "clockwise")
        DURATION_NS_FIELD_NUMBER: _ClassVar[int]
        START_RAD_FIELD_NUMBER: _ClassVar[int]
        CLOCKWISE_FIELD_NUMBER: _ClassVar[int]
        duration_ns: int
        start_rad: float
        clockwise: bool
        def __init__(self, duration_ns: _Optional[int] = ..., start_rad: _Optional[float] = ..., clockwise: bool = ...) -> None: ...
    COUNT_FIELD_NUMBER: _ClassVar[int]
    RETURNS_FIELD_NUMBER: _ClassVar[int]
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    ORDER_FIELD_NUMBER: _ClassVar[int]
    PIXELS_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    BRIGHTNESS_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_FIELD_NUMBER: _ClassVar[int]
    SWEEP_FIELD_NUMBER: _ClassVar[int]
    count: int
    returns: int
    fields: _containers.RepeatedCompositeFieldContainer[Points.Column]
    order: Points.Column
    pixels: Points.Column
    rows: int
    columns: int
    brightness: Points.Brightness
    time_field: Points.TimeField
    sweep: Points.Sweep
    def __init__(self, count: _Optional[int] = ..., returns: _Optional[int] = ..., fields: _Optional[_Iterable[_Union[Points.Column, _Mapping]]] = ..., order: _Optional[_Union[Points.Column, _Mapping]] = ..., pixels: _Optional[_Union[Points.Column, _Mapping]] = ..., rows: _Optional[int] = ..., columns: _Optional[int] = ..., brightness: _Optional[_Union[Points.Brightness, _Mapping]] = ..., time_field: _Optional[_Union[Points.TimeField, _Mapping]] = ..., sweep: _Optional[_Union[Points.Sweep, _Mapping]] = ...) -> None: ...

class SerialBytes(_message.Message):
    __slots__ = ("data",)
    DATA_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    def __init__(self, data: _Optional[bytes] = ...) -> None: ...

class Corrections(_message.Message):
    __slots__ = ("data", "since_ns")
    DATA_FIELD_NUMBER: _ClassVar[int]
    SINCE_NS_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    since_ns: int
    def __init__(self, data: _Optional[bytes] = ..., since_ns: _Optional[int] = ...) -> None: ...

class AudioBlock(_message.Message):
    __slots__ = ("flac", "first_sample", "samples")
    FLAC_FIELD_NUMBER: _ClassVar[int]
    FIRST_SAMPLE_FIELD_NUMBER: _ClassVar[int]
    SAMPLES_FIELD_NUMBER: _ClassVar[int]
    flac: bytes
    first_sample: int
    samples: int
    def __init__(self, flac: _Optional[bytes] = ..., first_sample: _Optional[int] = ..., samples: _Optional[int] = ...) -> None: ...

class ImuSamples(_message.Message):
    __slots__ = ("acceleration_m_s2", "angular_rate_rad_s")
    ACCELERATION_M_S2_FIELD_NUMBER: _ClassVar[int]
    ANGULAR_RATE_RAD_S_FIELD_NUMBER: _ClassVar[int]
    acceleration_m_s2: _containers.RepeatedScalarFieldContainer[float]
    angular_rate_rad_s: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, acceleration_m_s2: _Optional[_Iterable[float]] = ..., angular_rate_rad_s: _Optional[_Iterable[float]] = ...) -> None: ...

class Fix(_message.Message):
    __slots__ = ("lat_deg", "lon_deg", "height_m", "height_msl_m", "horizontal_accuracy_m", "vertical_accuracy_m", "speed_m_s", "heading_deg", "east_m_s", "north_m_s", "up_m_s", "speed_accuracy_m_s", "fix_type", "fix_ok", "carrier_solution", "satellites", "pdop", "hdop")
    LAT_DEG_FIELD_NUMBER: _ClassVar[int]
    LON_DEG_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_M_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_MSL_M_FIELD_NUMBER: _ClassVar[int]
    HORIZONTAL_ACCURACY_M_FIELD_NUMBER: _ClassVar[int]
    VERTICAL_ACCURACY_M_FIELD_NUMBER: _ClassVar[int]
    SPEED_M_S_FIELD_NUMBER: _ClassVar[int]
    HEADING_DEG_FIELD_NUMBER: _ClassVar[int]
    EAST_M_S_FIELD_NUMBER: _ClassVar[int]
    NORTH_M_S_FIELD_NUMBER: _ClassVar[int]
    UP_M_S_FIELD_NUMBER: _ClassVar[int]
    SPEED_ACCURACY_M_S_FIELD_NUMBER: _ClassVar[int]
    FIX_TYPE_FIELD_NUMBER: _ClassVar[int]
    FIX_OK_FIELD_NUMBER: _ClassVar[int]
    CARRIER_SOLUTION_FIELD_NUMBER: _ClassVar[int]
    SATELLITES_FIELD_NUMBER: _ClassVar[int]
    PDOP_FIELD_NUMBER: _ClassVar[int]
    HDOP_FIELD_NUMBER: _ClassVar[int]
    lat_deg: float
    lon_deg: float
    height_m: float
    height_msl_m: float
    horizontal_accuracy_m: float
    vertical_accuracy_m: float
    speed_m_s: float
    heading_deg: float
    east_m_s: float
    north_m_s: float
    up_m_s: float
    speed_accuracy_m_s: float
    fix_type: int
    fix_ok: int
    carrier_solution: int
    satellites: int
    pdop: float
    hdop: float
    def __init__(self, lat_deg: _Optional[float] = ..., lon_deg: _Optional[float] = ..., height_m: _Optional[float] = ..., height_msl_m: _Optional[float] = ..., horizontal_accuracy_m: _Optional[float] = ..., vertical_accuracy_m: _Optional[float] = ..., speed_m_s: _Optional[float] = ..., heading_deg: _Optional[float] = ..., east_m_s: _Optional[float] = ..., north_m_s: _Optional[float] = ..., up_m_s: _Optional[float] = ..., speed_accuracy_m_s: _Optional[float] = ..., fix_type: _Optional[int] = ..., fix_ok: _Optional[int] = ..., carrier_solution: _Optional[int] = ..., satellites: _Optional[int] = ..., pdop: _Optional[float] = ..., hdop: _Optional[float] = ...) -> None: ...

class UtcTime(_message.Message):
    __slots__ = ("utc_ns", "valid")
    UTC_NS_FIELD_NUMBER: _ClassVar[int]
    VALID_FIELD_NUMBER: _ClassVar[int]
    utc_ns: int
    valid: bool
    def __init__(self, utc_ns: _Optional[int] = ..., valid: bool = ...) -> None: ...

class ClockAnchors(_message.Message):
    __slots__ = ("delays_ns", "fit", "max_drift", "device_ns", "arrival_ns")
    class DelaysNsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    DELAYS_NS_FIELD_NUMBER: _ClassVar[int]
    FIT_FIELD_NUMBER: _ClassVar[int]
    MAX_DRIFT_FIELD_NUMBER: _ClassVar[int]
    DEVICE_NS_FIELD_NUMBER: _ClassVar[int]
    ARRIVAL_NS_FIELD_NUMBER: _ClassVar[int]
    delays_ns: _containers.ScalarMap[str, int]
    fit: int
    max_drift: float
    device_ns: _containers.RepeatedScalarFieldContainer[int]
    arrival_ns: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, delays_ns: _Optional[_Mapping[str, int]] = ..., fit: _Optional[int] = ..., max_drift: _Optional[float] = ..., device_ns: _Optional[_Iterable[int]] = ..., arrival_ns: _Optional[_Iterable[int]] = ...) -> None: ...

class SyncedFrame(_message.Message):
    __slots__ = ("matches",)
    class Match(_message.Message):
        __slots__ = ("input", "reading", "error_ns")
        INPUT_FIELD_NUMBER: _ClassVar[int]
        READING_FIELD_NUMBER: _ClassVar[int]
        ERROR_NS_FIELD_NUMBER: _ClassVar[int]
        input: Input
        reading: int
        error_ns: int
        def __init__(self, input: _Optional[_Union[Input, _Mapping]] = ..., reading: _Optional[int] = ..., error_ns: _Optional[int] = ...) -> None: ...
    MATCHES_FIELD_NUMBER: _ClassVar[int]
    matches: _containers.RepeatedCompositeFieldContainer[SyncedFrame.Match]
    def __init__(self, matches: _Optional[_Iterable[_Union[SyncedFrame.Match, _Mapping]]] = ...) -> None: ...

class Sound(_message.Message):
    __slots__ = ("label", "scores", "level_dbfs", "duration_s", "lat_deg", "lon_deg")
    class ScoresEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    LABEL_FIELD_NUMBER: _ClassVar[int]
    SCORES_FIELD_NUMBER: _ClassVar[int]
    LEVEL_DBFS_FIELD_NUMBER: _ClassVar[int]
    DURATION_S_FIELD_NUMBER: _ClassVar[int]
    LAT_DEG_FIELD_NUMBER: _ClassVar[int]
    LON_DEG_FIELD_NUMBER: _ClassVar[int]
    label: str
    scores: _containers.ScalarMap[str, float]
    level_dbfs: float
    duration_s: float
    lat_deg: float
    lon_deg: float
    def __init__(self, label: _Optional[str] = ..., scores: _Optional[_Mapping[str, float]] = ..., level_dbfs: _Optional[float] = ..., duration_s: _Optional[float] = ..., lat_deg: _Optional[float] = ..., lon_deg: _Optional[float] = ...) -> None: ...

class Surface(_message.Message):
    __slots__ = ("label", "scores", "roughness_m_s2", "peak_m_s2", "shocks", "speed_m_s", "roughness_15kmh_m_s2", "lat_deg", "lon_deg")
    class ScoresEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    LABEL_FIELD_NUMBER: _ClassVar[int]
    SCORES_FIELD_NUMBER: _ClassVar[int]
    ROUGHNESS_M_S2_FIELD_NUMBER: _ClassVar[int]
    PEAK_M_S2_FIELD_NUMBER: _ClassVar[int]
    SHOCKS_FIELD_NUMBER: _ClassVar[int]
    SPEED_M_S_FIELD_NUMBER: _ClassVar[int]
    ROUGHNESS_15KMH_M_S2_FIELD_NUMBER: _ClassVar[int]
    LAT_DEG_FIELD_NUMBER: _ClassVar[int]
    LON_DEG_FIELD_NUMBER: _ClassVar[int]
    label: str
    scores: _containers.ScalarMap[str, float]
    roughness_m_s2: float
    peak_m_s2: float
    shocks: int
    speed_m_s: float
    roughness_15kmh_m_s2: float
    lat_deg: float
    lon_deg: float
    def __init__(self, label: _Optional[str] = ..., scores: _Optional[_Mapping[str, float]] = ..., roughness_m_s2: _Optional[float] = ..., peak_m_s2: _Optional[float] = ..., shocks: _Optional[int] = ..., speed_m_s: _Optional[float] = ..., roughness_15kmh_m_s2: _Optional[float] = ..., lat_deg: _Optional[float] = ..., lon_deg: _Optional[float] = ...) -> None: ...

class Objects(_message.Message):
    __slots__ = ("objects",)
    class Box(_message.Message):
        __slots__ = ("label", "score", "track", "x_m", "y_m", "z_m", "length_m", "width_m", "height_m", "yaw_rad", "speed_m_s", "course_rad")
        LABEL_FIELD_NUMBER: _ClassVar[int]
        SCORE_FIELD_NUMBER: _ClassVar[int]
        TRACK_FIELD_NUMBER: _ClassVar[int]
        X_M_FIELD_NUMBER: _ClassVar[int]
        Y_M_FIELD_NUMBER: _ClassVar[int]
        Z_M_FIELD_NUMBER: _ClassVar[int]
        LENGTH_M_FIELD_NUMBER: _ClassVar[int]
        WIDTH_M_FIELD_NUMBER: _ClassVar[int]
        HEIGHT_M_FIELD_NUMBER: _ClassVar[int]
        YAW_RAD_FIELD_NUMBER: _ClassVar[int]
        SPEED_M_S_FIELD_NUMBER: _ClassVar[int]
        COURSE_RAD_FIELD_NUMBER: _ClassVar[int]
        label: str
        score: float
        track: int
        x_m: float
        y_m: float
        z_m: float
        length_m: float
        width_m: float
        height_m: float
        yaw_rad: float
        speed_m_s: float
        course_rad: float
        def __init__(self, label: _Optional[str] = ..., score: _Optional[float] = ..., track: _Optional[int] = ..., x_m: _Optional[float] = ..., y_m: _Optional[float] = ..., z_m: _Optional[float] = ..., length_m: _Optional[float] = ..., width_m: _Optional[float] = ..., height_m: _Optional[float] = ..., yaw_rad: _Optional[float] = ..., speed_m_s: _Optional[float] = ..., course_rad: _Optional[float] = ...) -> None: ...
    OBJECTS_FIELD_NUMBER: _ClassVar[int]
    objects: _containers.RepeatedCompositeFieldContainer[Objects.Box]
    def __init__(self, objects: _Optional[_Iterable[_Union[Objects.Box, _Mapping]]] = ...) -> None: ...

class Activity(_message.Message):
    __slots__ = ("people",)
    class Person(_message.Message):
        __slots__ = ("label", "abnormal_percent", "x_m", "y_m", "fell")
        LABEL_FIELD_NUMBER: _ClassVar[int]
        ABNORMAL_PERCENT_FIELD_NUMBER: _ClassVar[int]
        X_M_FIELD_NUMBER: _ClassVar[int]
        Y_M_FIELD_NUMBER: _ClassVar[int]
        FELL_FIELD_NUMBER: _ClassVar[int]
        label: str
        abnormal_percent: int
        x_m: float
        y_m: float
        fell: bool
        def __init__(self, label: _Optional[str] = ..., abnormal_percent: _Optional[int] = ..., x_m: _Optional[float] = ..., y_m: _Optional[float] = ..., fell: bool = ...) -> None: ...
    PEOPLE_FIELD_NUMBER: _ClassVar[int]
    people: _containers.RepeatedCompositeFieldContainer[Activity.Person]
    def __init__(self, people: _Optional[_Iterable[_Union[Activity.Person, _Mapping]]] = ...) -> None: ...

class Exposure(_message.Message):
    __slots__ = ("exposure_percent", "gain_percent", "time_s", "gain")
    EXPOSURE_PERCENT_FIELD_NUMBER: _ClassVar[int]
    GAIN_PERCENT_FIELD_NUMBER: _ClassVar[int]
    TIME_S_FIELD_NUMBER: _ClassVar[int]
    GAIN_FIELD_NUMBER: _ClassVar[int]
    exposure_percent: int
    gain_percent: int
    time_s: float
    gain: float
    def __init__(self, exposure_percent: _Optional[int] = ..., gain_percent: _Optional[int] = ..., time_s: _Optional[float] = ..., gain: _Optional[float] = ...) -> None: ...

class Light(_message.Message):
    __slots__ = ("source", "lux", "brightness")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    LUX_FIELD_NUMBER: _ClassVar[int]
    BRIGHTNESS_FIELD_NUMBER: _ClassVar[int]
    source: str
    lux: float
    brightness: float
    def __init__(self, source: _Optional[str] = ..., lux: _Optional[float] = ..., brightness: _Optional[float] = ...) -> None: ...

class Health(_message.Message):
    __slots__ = ("cpu_percent", "gpu_percent", "memory_used_mb", "memory_total_mb", "temperatures_c", "power_w", "throttled")
    class TemperaturesCEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class PowerWEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    CPU_PERCENT_FIELD_NUMBER: _ClassVar[int]
    GPU_PERCENT_FIELD_NUMBER: _ClassVar[int]
    MEMORY_USED_MB_FIELD_NUMBER: _ClassVar[int]
    MEMORY_TOTAL_MB_FIELD_NUMBER: _ClassVar[int]
    TEMPERATURES_C_FIELD_NUMBER: _ClassVar[int]
    POWER_W_FIELD_NUMBER: _ClassVar[int]
    THROTTLED_FIELD_NUMBER: _ClassVar[int]
    cpu_percent: float
    gpu_percent: float
    memory_used_mb: int
    memory_total_mb: int
    temperatures_c: _containers.ScalarMap[str, float]
    power_w: _containers.ScalarMap[str, float]
    throttled: bool
    def __init__(self, cpu_percent: _Optional[float] = ..., gpu_percent: _Optional[float] = ..., memory_used_mb: _Optional[int] = ..., memory_total_mb: _Optional[int] = ..., temperatures_c: _Optional[_Mapping[str, float]] = ..., power_w: _Optional[_Mapping[str, float]] = ..., throttled: bool = ...) -> None: ...

class Loss(_message.Message):
    __slots__ = ("stream", "run", "stage", "readings", "messages", "first_ns", "last_ns", "estimated")
    STREAM_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    STAGE_FIELD_NUMBER: _ClassVar[int]
    READINGS_FIELD_NUMBER: _ClassVar[int]
    MESSAGES_FIELD_NUMBER: _ClassVar[int]
    FIRST_NS_FIELD_NUMBER: _ClassVar[int]
    LAST_NS_FIELD_NUMBER: _ClassVar[int]
    ESTIMATED_FIELD_NUMBER: _ClassVar[int]
    stream: str
    run: str
    stage: str
    readings: int
    messages: int
    first_ns: int
    last_ns: int
    estimated: bool
    def __init__(self, stream: _Optional[str] = ..., run: _Optional[str] = ..., stage: _Optional[str] = ..., readings: _Optional[int] = ..., messages: _Optional[int] = ..., first_ns: _Optional[int] = ..., last_ns: _Optional[int] = ..., estimated: bool = ...) -> None: ...

class RunEnd(_message.Message):
    __slots__ = ("stream", "run", "messages")
    STREAM_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    MESSAGES_FIELD_NUMBER: _ClassVar[int]
    stream: str
    run: str
    messages: int
    def __init__(self, stream: _Optional[str] = ..., run: _Optional[str] = ..., messages: _Optional[int] = ...) -> None: ...

class Notice(_message.Message):
    __slots__ = ("subject", "text")
    SUBJECT_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    subject: str
    text: str
    def __init__(self, subject: _Optional[str] = ..., text: _Optional[str] = ...) -> None: ...

class Event(_message.Message):
    __slots__ = ("process", "loss", "run_end", "problem", "note", "mark", "fall")
    PROCESS_FIELD_NUMBER: _ClassVar[int]
    LOSS_FIELD_NUMBER: _ClassVar[int]
    RUN_END_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    NOTE_FIELD_NUMBER: _ClassVar[int]
    MARK_FIELD_NUMBER: _ClassVar[int]
    FALL_FIELD_NUMBER: _ClassVar[int]
    process: str
    loss: Loss
    run_end: RunEnd
    problem: Notice
    note: str
    mark: str
    fall: str
    def __init__(self, process: _Optional[str] = ..., loss: _Optional[_Union[Loss, _Mapping]] = ..., run_end: _Optional[_Union[RunEnd, _Mapping]] = ..., problem: _Optional[_Union[Notice, _Mapping]] = ..., note: _Optional[str] = ..., mark: _Optional[str] = ..., fall: _Optional[str] = ...) -> None: ...

class Status(_message.Message):
    __slots__ = ("process", "sent_ns", "problems", "streams", "ride", "pid", "disk")
    class Counts(_message.Message):
        __slots__ = ("messages", "readings", "bytes", "lost", "last_stamp_ns", "offered_messages", "offered_readings", "fact")
        MESSAGES_FIELD_NUMBER: _ClassVar[int]
        READINGS_FIELD_NUMBER: _ClassVar[int]
        BYTES_FIELD_NUMBER: _ClassVar[int]
        LOST_FIELD_NUMBER: _ClassVar[int]
        LAST_STAMP_NS_FIELD_NUMBER: _ClassVar[int]
        OFFERED_MESSAGES_FIELD_NUMBER: _ClassVar[int]
        OFFERED_READINGS_FIELD_NUMBER: _ClassVar[int]
        FACT_FIELD_NUMBER: _ClassVar[int]
        messages: int
        readings: int
        bytes: int
        lost: int
        last_stamp_ns: int
        offered_messages: int
        offered_readings: int
        fact: str
        def __init__(self, messages: _Optional[int] = ..., readings: _Optional[int] = ..., bytes: _Optional[int] = ..., lost: _Optional[int] = ..., last_stamp_ns: _Optional[int] = ..., offered_messages: _Optional[int] = ..., offered_readings: _Optional[int] = ..., fact: _Optional[str] = ...) -> None: ...
    class Disk(_message.Message):
        __slots__ = ("spare_bytes", "unpulled_bytes", "synced_ns")
        SPARE_BYTES_FIELD_NUMBER: _ClassVar[int]
        UNPULLED_BYTES_FIELD_NUMBER: _ClassVar[int]
        SYNCED_NS_FIELD_NUMBER: _ClassVar[int]
        spare_bytes: int
        unpulled_bytes: int
        synced_ns: int
        def __init__(self, spare_bytes: _Optional[int] = ..., unpulled_bytes: _Optional[int] = ..., synced_ns: _Optional[int] = ...) -> None: ...
    class ProblemsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class StreamsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Status.Counts
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Status.Counts, _Mapping]] = ...) -> None: ...
    PROCESS_FIELD_NUMBER: _ClassVar[int]
    SENT_NS_FIELD_NUMBER: _ClassVar[int]
    PROBLEMS_FIELD_NUMBER: _ClassVar[int]
    STREAMS_FIELD_NUMBER: _ClassVar[int]
    RIDE_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    DISK_FIELD_NUMBER: _ClassVar[int]
    process: str
    sent_ns: int
    problems: _containers.ScalarMap[str, str]
    streams: _containers.MessageMap[str, Status.Counts]
    ride: str
    pid: int
    disk: Status.Disk
    def __init__(self, process: _Optional[str] = ..., sent_ns: _Optional[int] = ..., problems: _Optional[_Mapping[str, str]] = ..., streams: _Optional[_Mapping[str, Status.Counts]] = ..., ride: _Optional[str] = ..., pid: _Optional[int] = ..., disk: _Optional[_Union[Status.Disk, _Mapping]] = ...) -> None: ...
