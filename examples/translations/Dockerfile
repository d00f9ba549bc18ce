# Every process of the example. The context is the repository's root.
FROM python:3.13-slim-trixie
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libseccomp2 \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -m 0700 -o 10001 -g 10001 /stores/temporary /stores/images /stores/releases
WORKDIR /app
COPY . .
RUN pip install --no-cache-dir -r examples/translations/requirements.txt '.[image,metrics,s3,vault,web]' \
    && python -m compileall -q examples \
    && chmod -R a+rX .
ENV HOME=/tmp PYTHONUNBUFFERED=1
USER 10001:10001
ENTRYPOINT ["python", "-m"]
