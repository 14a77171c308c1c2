"""What Ferrule writes to stderr."""

from ferrule.properties._keys import Key, Word


class Level(Word):
    NO = "LOG_NONE"
    ERR = "LOG_ERROR"
    WARNING = "LOG_WARNING"
    INFO = "LOG_INFO"
    DEBUG = "LOG_DEBUG"
    TRACE = "LOG_TRACE"


level = Key[Level]("LOG_LEVEL")
