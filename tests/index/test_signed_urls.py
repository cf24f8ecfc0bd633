"""A signed URL's key: the same for every signature, and different for every image."""

import pytest

from regionmatch.index.redaction import one_file, split_login, without_secrets

SIGNATURES = {
    "s3": "X-Amz-Algorithm=A&X-Amz-Credential=K%2F@&X-Amz-Date=@&X-Amz-Expires=@&X-Amz-SignedHeaders=host"
    "&X-Amz-Security-Token=@&X-Amz-Signature=@",
    "s3 v2": "AWSAccessKeyId=@&Signature=@%3D&Expires=@",
    "gcs": "X-Goog-Algorithm=A&X-Goog-Credential=@&X-Goog-Date=@&X-Goog-Expires=@&X-Goog-Signature=@",
    "gcs v2": "GoogleAccessId=a%40b&Expires=@&Signature=@",
    "cloud cdn": "URLPrefix=@&Expires=@&KeyName=k&Signature=@",
    "azure": "sp=r&st=@&se=@&skoid=@&sktid=@&skt=@&ske=@&sks=b&skv=@&saoid=@&scid=@&spr=https&sv=@&sr=b&sig=@",
    "cloudfront": "Policy=@&Signature=@~_&Key-Pair-Id=@",
    "cloudflare": "exp=@&sig=@",
    "akamai": "__token__=exp=@~hmac=@",
    "bunny": "token=@&expires=@",
    "swift": "temp_url_sig=@&temp_url_expires=@",
    "nginx": "md5=0123456789abcdef@&expires=@",
    "nginx, short": "st=0123456789abcdef@&e=18934560@",
    "imgix": f"s={'a1' * 15}@",
    "imagekit": f"ik-t=18934560@&ik-s={'a1' * 19}@",
    "discord": f"ex=65d903@&is=65c68e@&hm={'a1' * 31}@",
    "sharepoint": "tempauth=@",
    "google's key": f"key=AIza{'x' * 33}@",
    "a web token under any name": "pass=eyJhbGci.eyJzdWIi.@",
    "any name beside an expiry": "valid_until=@&ticket=Zm9vYmFyLWJhei1xdXV4@%3D",
}


@pytest.mark.parametrize("query", SIGNATURES.values(), ids=list(SIGNATURES))
@pytest.mark.parametrize("rest", ["", "id=1&", 'name=it\'s a "cat".jpg&'])
def test_a_key_has_the_ordinary_parameters_and_nothing_of_the_signature(query, rest):
    keys = {without_secrets(f"HTTPS://ann:{it}@h/a b.jpg?{rest}{query.replace('@', it)}") for it in ("11", "22")}
    assert keys == {f"https://h/a b.jpg?{rest}".rstrip("?&")}


def test_a_signature_in_the_path_is_left_out():
    assert without_secrets("https://h/image/authenticated/s--Ab3_-xYz--/a.jpg") == "https://h/image/authenticated/a.jpg"


def test_a_long_name_of_the_file_stays_beside_an_unknown_signature():
    named = f"https://h/a?asset={'a' * 32}&uuid={'b' * 32}"
    assert without_secrets(f"https://h/a?asset={'a' * 32}&expires=1&check={'c' * 32}&uuid={'b' * 32}") == named


def test_a_signature_does_not_make_two_tokens_one_file():
    url = "https://h/get?token={}&X-Amz-Security-Token={n}&Signature={n}"
    assert one_file(url.format("a", n=1), url.format("a", n=2))
    assert not one_file(url.format("a", n=1), url.format("b", n=2))


def test_a_signed_url_inside_another_is_renewed_under_one_key():
    url = "https://h/resize?url=b%2Fa.jpg%3Fv%3D1%26Expires%3D{0}%26Signature%3D{0}&w=9"
    assert without_secrets(url.format(1)) == without_secrets(url.format(2))


@pytest.mark.parametrize(
    "query",
    [
        *("id=1", "s=200&expires=5", "md5=0123456789abcdef0", "v=2&se=1&exp=3", "key=a.jpg", "author=ann"),
        *(f"hash={'a1' * 16}&t=1893456000", f"id={'a1' * 16}&expires=5", "s=red-cotton-shirt-front-view"),
    ],
)
def test_ordinary_parameters_stay(query):
    assert without_secrets(f"https://h/a?{query}") == f"https://h/a?{query}"


@pytest.mark.parametrize("login", ["ann", "ann:p", "ann:p@ss word", "ann:a/b+c", "ann%40work:p#1", "ann@work:p", ""])
def test_a_login_is_split_off_whatever_it_holds(login):
    assert split_login(f"http://{login}{'@' * bool(login)}h:80/a@2x.png") == ("http://h:80/a@2x.png", login)
