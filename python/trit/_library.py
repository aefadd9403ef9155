"""The parts of trit.h that the module uses, for ctypes. A struct here is named as it is there."""

import sys
from ctypes import (
    CDLL,
    CFUNCTYPE,
    POINTER,
    Structure,
    c_bool,
    c_char,
    c_char_p,
    c_float,
    c_int,
    c_int32,
    c_size_t,
    c_uint64,
    c_void_p,
)
from pathlib import Path

Report = CFUNCTYPE(c_bool, c_void_p, c_uint64, c_uint64)
Line = CFUNCTYPE(None, c_void_p, c_char_p)
Write = CFUNCTYPE(c_bool, c_void_p, c_void_p, c_size_t, c_bool)

# The members of each enum, in order.
STATUS = ("ok", "nomem", "io", "format", "unsupported", "argument", "context", "cancelled", "network", "not_found")
KV_TYPE = ("f16", "q8_0", "q4_0")
SPECULATION = ("auto", "off", "ngram", "mtp", "dspark", "dflash")
POOLING = ("default", "last", "mean")
THINKING = ("default", "off", "low", "medium", "high", "on")
FINISH = ("stop", "calls", "length", "cancelled")


class trit_error(Structure):
    _fields_ = [("status", c_int), ("message", c_char * 1024)]


class trit_progress(Structure):
    _fields_ = [("report", Report), ("user", c_void_p)]


class trit_log(Structure):
    _fields_ = [("line", Line), ("user", c_void_p)]


class trit_lora(Structure):
    _fields_ = [("path", c_char_p), ("scale", c_float)]


class trit_model_options(Structure):
    _fields_ = [
        ("threads", c_size_t),
        ("context", c_size_t),
        ("batch", c_size_t),
        ("no_quantize", c_bool),
        ("isa", c_char_p),
        ("progress", trit_progress),
        ("log", trit_log),
        ("device", c_char_p),
        ("key_type", c_int),
        ("value_type", c_int),
        ("key_bias", c_char_p),
        ("mmproj", c_char_p),
        ("drafter", c_char_p),
        ("speculation", c_int),
        ("drafts_min", c_size_t),
        ("drafts_max", c_size_t),
        ("parallel", c_size_t),
        ("cache_ram", c_uint64),
        ("cache_dir", c_char_p),
        ("cache_disk", c_uint64),
        ("gpu_layers", c_size_t),
        ("loras", POINTER(trit_lora)),
        ("n_loras", c_size_t),
        ("probe_program", c_char_p),
        ("probe_cache", c_char_p),
    ]


class trit_model_info(Structure):
    _fields_ = [
        ("architecture", c_char_p),
        ("packing", c_char_p),
        ("kernels", c_char_p),
        ("notice", c_char_p),
        ("vocabulary", c_size_t),
        ("context", c_size_t),
        ("threads", c_size_t),
        ("batch", c_size_t),
        ("parameters", c_uint64),
        ("device", c_char_p),
        ("speculation", c_char_p),
        ("embedding", c_size_t),
    ]


class trit_embed_request(Structure):
    _fields_ = [
        ("texts", POINTER(c_char_p)),
        ("n_texts", c_size_t),
        ("pooling", c_int),
        ("truncate", c_bool),
        ("progress", trit_progress),
    ]


class trit_image(Structure):
    _fields_ = [("rgb", c_void_p), ("width", c_size_t), ("height", c_size_t), ("position", c_size_t)]


class trit_tool(Structure):
    _fields_ = [("name", c_char_p), ("description", c_char_p), ("parameters", c_char_p), ("strict", c_bool)]


class trit_call(Structure):
    _fields_ = [("name", c_char_p), ("arguments", c_char_p)]


class trit_message(Structure):
    _fields_ = [
        ("role", c_char_p),
        ("text", c_char_p),
        ("reasoning", c_char_p),
        ("calls", POINTER(trit_call)),
        ("n_calls", c_size_t),
        ("images", POINTER(trit_image)),
        ("n_images", c_size_t),
        ("name", c_char_p),
    ]


class trit_sampling(Structure):
    _fields_ = [
        ("temperature", c_float),
        ("top_p", c_float),
        ("min_p", c_float),
        ("top_k", c_int),
        ("repeat_penalty", c_float),
        ("presence_penalty", c_float),
        ("frequency_penalty", c_float),
    ]


class trit_stream(Structure):
    _fields_ = [("write", Write), ("user", c_void_p)]


class trit_request(Structure):
    _fields_ = [
        ("messages", POINTER(trit_message)),
        ("n_messages", c_size_t),
        ("tools", POINTER(trit_tool)),
        ("n_tools", c_size_t),
        ("schema", c_char_p),
        ("thinking", c_int),
        ("max_tokens", c_size_t),
        ("stop", POINTER(c_char_p)),
        ("n_stop", c_size_t),
        ("sampling", POINTER(trit_sampling)),
        ("seed", c_uint64),
        ("progress", trit_progress),
        ("stream", trit_stream),
    ]


class trit_reply(Structure):
    _fields_ = [
        ("message", trit_message),
        ("finish", c_int),
        ("prompt_tokens", c_size_t),
        ("reused_tokens", c_size_t),
        ("tokens", c_size_t),
        ("thought_cut", c_bool),
        ("notices", c_char_p),
    ]


_handle, _error, _size = c_void_p, POINTER(trit_error), POINTER(c_size_t)
_SIGNATURES = {
    "trit_version": (c_char_p,),
    "trit_model_open": (c_int, POINTER(_handle), c_char_p, POINTER(trit_model_options), _error),
    "trit_model_close": (None, _handle),
    "trit_model_info": (POINTER(trit_model_info), _handle),
    "trit_tokenize": (c_int, _handle, c_char_p, c_size_t, c_bool, POINTER(POINTER(c_int32)), _size, _error),
    "trit_token_text": (c_void_p, _handle, c_int32, _size),
    "trit_embed": (c_int, _handle, POINTER(trit_embed_request), POINTER(c_float), _error),
    "trit_image_load": (c_int, POINTER(trit_image), _handle, c_char_p, c_size_t, c_size_t, _error),
    "trit_image_free": (None, POINTER(trit_image)),
    "trit_chat_new": (c_int, POINTER(_handle), _handle, c_char_p, _error),
    "trit_chat_free": (None, _handle),
    "trit_chat_reply": (c_int, _handle, POINTER(trit_request), POINTER(POINTER(trit_reply)), _error),
    "trit_reply_free": (None, POINTER(trit_reply)),
}

_file = {"win32": "trit.dll", "darwin": "libtrit.dylib"}.get(sys.platform, "libtrit.so")
lib = CDLL(str(Path(__file__).with_name(_file)))
for _name, (_result, *_arguments) in _SIGNATURES.items():
    getattr(lib, _name).restype, getattr(lib, _name).argtypes = _result, _arguments

# That of the C library which libtrit allocates with.
free = CDLL("ucrtbase" if sys.platform == "win32" else None).free
free.restype, free.argtypes = None, [c_void_p]
